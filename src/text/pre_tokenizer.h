#pragma once

#include <optional>
#include <vector>

#include "text/description.h"
#include "text/pattern.h"

namespace lockstep::text {

/// Splits text into the words within which tokens merge.
class PreTokenizer {
 public:
  /// Reads the pre_tokenizer of a tokenizer.json: any number of Split and Digits steps, and then ByteLevel.
  explicit PreTokenizer(const Json& description);

  /// Calls `use` for each word. With `continues`, the text follows a cut at one of word_ends().
  void split(std::string_view text, bool continues, const Pattern::UsePart& use) const {
    split_from(0, text, continues, use);
  }

  /// Whether cutting a text at one of word_ends() leaves its words unchanged. This is known only for the patterns of
  /// GPT-2, Llama 3 and Qwen.
  bool respects_word_ends() const { return has_usual_pattern_ && !has_other_pattern_; }
  bool adds_prefix_space() const { return add_prefix_space_; }

 private:
  void add_split(const Json& step);
  void split_from(std::size_t step, std::string_view text, bool continues, const Pattern::UsePart& use) const;

  std::vector<Pattern> steps_;              ///< The steps before ByteLevel.
  std::optional<Pattern> byte_level_step_;  ///< ByteLevel's pattern, applied after the prefix space is added.
  bool add_prefix_space_ = false;
  bool has_split_step_ = false;
  bool has_usual_pattern_ = false;
  bool has_other_pattern_ = false;
};

/// The ascending offsets where white space or punctuation follows a letter, or a space follows a visible character.
std::vector<std::size_t> word_ends(std::string_view text);

}  // namespace lockstep::text
