#pragma once

#include <filesystem>

namespace lockstep {

/// Where a library that the program loads as it runs lies: beside the program, or else where it is installed.
inline std::filesystem::path find_module(const char* file) {
  const std::filesystem::path folder = std::filesystem::read_symlink("/proc/self/exe").parent_path();
  const std::filesystem::path installed = folder.parent_path() / "lib" / "lockstep" / file;
  return !exists(folder / file) && exists(installed) ? installed : folder / file;
}

}  // namespace lockstep
