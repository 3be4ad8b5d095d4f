#pragma once

#include <string>
#include <string_view>

/// Locating and explaining syntax errors in a config's text.
namespace lockstep {

/// Formats an offset as "line 3, column 14". Columns count characters, from 1.
std::string place_in(std::string_view text, std::size_t offset);

/// Describes the position, cause and fix of a syntax error. The JSON parser stopped at `offset` with `complaint`.
std::string explain_syntax_error(std::string_view text, std::size_t offset, std::string_view complaint);

}  // namespace lockstep
