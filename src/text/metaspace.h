#pragma once

#include "text/bpe_model.h"
#include "text/pattern.h"

namespace lockstep::text {

/// The pre-tokenizer of a character-level BPE: a Metaspace step, or none. It splits text into words only to keep
/// merging fast, at positions where that changes no token.
class Metaspace {
 public:
  Metaspace(const Json& pre_tokenizer, const BpeModel& model);

  bool adds_prefix_space() const { return scheme_ != Scheme::kNever; }

  /// Calls `use` for each word. For `starts` and `continues`, see AddedVocabulary::Encode.
  void split(std::string_view text, bool starts, bool continues, const Pattern::UsePart& use) const;

  /// Whether a word ends at `place`, and no token can span that position.
  bool is_cut(std::string_view text, std::size_t place) const;

 private:
  enum class Scheme : std::uint8_t { kNever, kFirst, kAlways };

  bool marks_spaces_ = false;
  Scheme scheme_ = Scheme::kNever;
  bool cuts_at_spaces_ = true;
  bool cuts_at_lines_ = true;
};

}  // namespace lockstep::text
