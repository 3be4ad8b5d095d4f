#pragma once

#include "text/bpe_model.h"
#include "text/pattern.h"

namespace lockstep::text {

/// What takes the place of a PreTokenizer where tokens are made of characters: a Metaspace step, or nothing. Its words
/// only keep the model's work short, and change no token.
class Metaspace {
 public:
  Metaspace(const Json& pre_tokenizer, const BpeModel& model);

  bool adds_prefix_space() const { return scheme_ != Scheme::kNever; }

  /// See AddedVocabulary::Encode.
  void split(std::string_view text, bool starts, bool continues, const Pattern::UsePart& use) const;

  /// Whether a word ends at that place.
  bool is_cut(std::string_view text, std::size_t place) const;

 private:
  enum class Scheme : std::uint8_t { kNever, kFirst, kAlways };

  bool marks_spaces_ = false;
  Scheme scheme_ = Scheme::kNever;
  bool cuts_at_spaces_ = true;
  bool cuts_at_lines_ = true;
};

}  // namespace lockstep::text
