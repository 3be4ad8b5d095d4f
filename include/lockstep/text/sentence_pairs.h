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

/// Reads sentences and their translations: side by side from two lists of files, or, with no `targets`, from each
/// record or from either side of each line's tab. Only an LF ends a line, and spaces around a sentence are dropped.
class PairReader {
 public:
  PairReader(std::vector<std::filesystem::path> sources, std::vector<std::filesystem::path> targets,
             PairFields fields = {});
  ~PairReader();

  /// Empty at the end. Either side may be blank. Refuses files whose lines do not pair up.
  std::optional<SentencePair> next();

 private:
  class Sentences;

  std::optional<SentencePair> next_of_two_files();
  std::optional<SentencePair> next_of_one_file();

  std::vector<std::filesystem::path> sources_;
  std::vector<std::filesystem::path> targets_;
  PairFields fields_;
  std::size_t index_ = 0;  // Of the open files.
  std::unique_ptr<Sentences> source_;
  std::unique_ptr<Sentences> target_;
  int64_t lines_ = 0;
};

/// Without the white space at its ends.
std::string_view trimmed(std::string_view text);

/// A sentence's tokens, and then the one that ends it. Refuses a tokenizer that has none.
std::vector<Token> encode_sentence(std::string_view text, const Tokenizer& tokenizer);

/// On one line, up to the token that ends it.
std::string decode_sentence(std::span<const Token> tokens, const Tokenizer& tokenizer);

Token end_of_sentence(const Tokenizer& tokenizer);

}  // namespace lockstep
