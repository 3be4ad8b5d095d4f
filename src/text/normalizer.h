#pragma once

#include "text/description.h"

namespace lockstep::text {

/// The normalizer of a tokenizer.json. Supports NFC, and the Prepend and Replace steps with which Llama marks spaces.
class Normalizer {
 public:
  explicit Normalizer(const Json& description);

  bool changes_nothing() const { return !composes_ && !marks_spaces_ && !prepends_space_; }
  bool prepends_space() const { return prepends_space_; }

  /// With `continues`, the text follows a cut, and gets no prefix space.
  std::string apply(std::string_view text, bool continues) const;

 private:
  bool composes_ = false;
  bool marks_spaces_ = false;
  bool prepends_space_ = false;
};

}  // namespace lockstep::text
