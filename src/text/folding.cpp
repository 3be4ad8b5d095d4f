#include "lockstep/text/folding.h"

#include <unicode/normalizer2.h>

#include "lockstep/core/error.h"

namespace lockstep {

std::string folded(std::string_view text) {
  UErrorCode status = U_ZERO_ERROR;
  const icu::Normalizer2* folding = icu::Normalizer2::getNFKCCasefoldInstance(status);
  if (folding == nullptr) fail("ICU has no tables for folding case: {}", u_errorName(status));
  std::string result;
  return folding->normalize(icu::UnicodeString::fromUTF8(text), status).toUTF8String(result);
}

}  // namespace lockstep
