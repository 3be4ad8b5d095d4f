#pragma once

#include <string>
#include <vector>

#include "lockstep/core/path.h"

namespace lockstep {

/// Expands ~ and ${NAME}, and makes the path absolute. Refuses a URL.
Path expand_path(const std::string& text);

/// Like expand_path(), but returns all matches of a pattern, sorted. An existing file is never taken as a pattern.
std::vector<Path> expand_pattern(const std::string& text);

/// Like expand_pattern(), for a pattern returned by absolute_pattern().
std::vector<Path> files_matching(const Path& pattern);

/// A pattern that matches the same files from any folder.
Path absolute_pattern(const std::string& text);

}  // namespace lockstep
