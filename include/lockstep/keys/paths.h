#pragma once

#include <string>
#include <vector>

#include "lockstep/core/path.h"

namespace lockstep {

/// Expands ~ and ${NAME}, and makes the path absolute. Refuses a URL.
Path expand_path(const std::string& text);

/// Like expand_path(), but a pattern gives all of its matches, sorted. A file whose name looks like one is just a file.
std::vector<Path> expand_pattern(const std::string& text);

/// Likewise for a pattern that absolute_pattern() has given.
std::vector<Path> files_matching(const Path& pattern);

/// A pattern that matches the same files from any folder.
Path absolute_pattern(const std::string& text);

}  // namespace lockstep
