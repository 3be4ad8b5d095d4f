#pragma once

#include <string>
#include <string_view>

/// Where in a config's text something is, and what is wrong there.
namespace lockstep {

/// "line 3, column 14", in characters from 1.
std::string place_in(std::string_view text, std::size_t offset);

/// The place, the cause and the remedy. The JSON parser gave up at `offset`, with `complaint`.
std::string explain_syntax_error(std::string_view text, std::size_t offset, std::string_view complaint);

}  // namespace lockstep
