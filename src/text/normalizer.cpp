#include "text/normalizer.h"

#include <unicode/bytestream.h>
#include <unicode/normalizer2.h>

#include "text/space_mark.h"

namespace lockstep::text {
namespace {

/// Applies Unicode NFC normalization. Bytes that are not UTF-8 stay as they are.
std::string in_nfc(std::string_view text) {
  std::string composed;
  icu::StringByteSink<std::string> sink(&composed);
  UErrorCode status = U_ZERO_ERROR;
  if (const icu::Normalizer2* nfc = icu::Normalizer2::getNFCInstance(status))
    nfc->normalizeUTF8(0, text, sink, nullptr, status);
  if (U_FAILURE(status) != 0) fail("ICU cannot normalize the text: {}", u_errorName(status));
  return composed;
}

}  // namespace

Normalizer::Normalizer(const Json& description) {
  for (const Json* step : steps_of(description, "normalizers")) {
    const std::string type = type_of(*step);
    if (type == "NFC") {
      composes_ = true;
    } else if (type == "Prepend" && member(*step, "prepend") == kSpaceMark && !prepends_space_) {
      prepends_space_ = true;
    } else if (type == "Replace" && member(member(*step, "pattern"), "String") == " " &&
               member(*step, "content") == kSpaceMark) {
      marks_spaces_ = true;
    } else {
      refuse_feature("the normalizer " + type);
    }
  }
}

std::string Normalizer::apply(std::string_view text, bool continues) const {
  std::string normal = composes_ ? in_nfc(text) : std::string(text);
  if (marks_spaces_) normal = with_space_marks(normal);
  if (prepends_space_ && !continues) normal.insert(0, kSpaceMark);
  return normal;
}

}  // namespace lockstep::text
