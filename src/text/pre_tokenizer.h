#pragma once

#include <optional>
#include <vector>

#include "text/description.h"
#include "text/pattern.h"

namespace lockstep::text {

/// Splits text into the words within which tokens merge.
class PreTokenizer {
 public:
  /// From the pre_tokenizer of a tokenizer.json: any Split and Digits steps, and ByteLevel as the last.
  explicit PreTokenizer(const Json& description);

  /// With `continues`, the text follows a word end.
  void split(std::string_view text, bool continues, const Pattern::UsePart& use) const {
    split_from(0, text, continues, use);
  }

  /// Whether the words stay the same when a text is cut at one of word_ends(). Of other patterns than the usual ones,
  /// that cannot be told.
  bool respects_word_ends() const { return has_usual_pattern_ && !has_other_pattern_; }
  bool adds_prefix_space() const { return add_prefix_space_; }

 private:
  void add_split(const Json& step);
  void split_from(std::size_t step, std::string_view text, bool continues, const Pattern::UsePart& use) const;

  std::vector<Pattern> steps_;              ///< Before ByteLevel.
  std::optional<Pattern> byte_level_step_;  ///< It comes after the prefix.
  bool add_prefix_space_ = false;
  bool has_split_step_ = false;
  bool has_usual_pattern_ = false;
  bool has_other_pattern_ = false;
};

/// The places, in order, where a letter meets a space or punctuation, or anything visible meets a blank.
std::vector<std::size_t> word_ends(std::string_view text);

}  // namespace lockstep::text
