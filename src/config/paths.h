#pragma once

#include <string>
#include <vector>

#include "lockstep/config/config.h"

namespace lockstep {

/// Expands ~ and ${NAME}, and makes the path absolute. Refuses a URL.
Path expand_path(const std::string& text);

/// Like expand_path(), but a pattern gives all of its matches, sorted. A file whose name looks like one is just a file.
std::vector<Path> expand_pattern(const std::string& text);

/// One that matches the same files from any folder.
Path absolute_pattern(const std::string& text);

}  // namespace lockstep
