#pragma once

#include <filesystem>

namespace lockstep {

using Path = std::filesystem::path;

}  // namespace lockstep
