#pragma once

#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "lockstep/text/text_file.h"
#include "lockstep/text/tokenizer.h"

namespace lockstep {

struct SentencePair {
  std::string source;
  std::string target;
};

/// The keys of a pair in a file of records.
struct PairFields {
  std::string source = "source";
  std::string target = "target";

  bool operator==(const PairFields&) const = default;
};

/// Reads sentences and their translations from parallel source and target files. With no `targets`, each record or
/// tab-separated line of `sources` holds a pair. Only an LF ends a line, and spaces around a sentence are dropped.
class PairReader {
 public:
  PairReader(std::vector<std::filesystem::path> sources, std::vector<std::filesystem::path> targets,
             PairFields fields = {});
  ~PairReader();

  /// The next pair, or empty at the end. Either side may be blank. Refuses files whose lines do not pair up.
  std::optional<SentencePair> next();

 private:
  class Sentences;

  std::optional<SentencePair> next_of_two_files();
  std::optional<SentencePair> next_of_one_file();

  std::vector<std::filesystem::path> sources_;
  std::vector<std::filesystem::path> targets_;
  PairFields fields_;
  std::size_t index_ = 0;  // The index of the open files in sources_ and targets_.
  std::unique_ptr<Sentences> source_;
  std::unique_ptr<Sentences> target_;
  int64_t lines_ = 0;
};

/// Strips ASCII white space from both ends.
std::string_view trimmed(std::string_view text);

/// Encodes a sentence and appends the end-of-text token. Refuses a tokenizer that has no such token.
std::vector<Token> encode_sentence(std::string_view text, const Tokenizer& tokenizer);

/// Decodes up to the first end-of-text token, and replaces line breaks with spaces.
std::string decode_sentence(std::span<const Token> tokens, const Tokenizer& tokenizer);

Token end_of_sentence(const Tokenizer& tokenizer);

}  // namespace lockstep
