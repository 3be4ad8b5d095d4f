#pragma once

#include <string>
#include <string_view>

namespace lockstep {

/// Unicode's NFKC_Casefold: the same text for spellings that differ only in case, or in how a letter is encoded.
std::string folded(std::string_view text);

}  // namespace lockstep
