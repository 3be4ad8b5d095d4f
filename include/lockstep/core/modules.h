#pragma once

#include <filesystem>

namespace lockstep {

/// The path of a shared library that is loaded at run time: beside the executable, or else in ../lib/lockstep.
inline std::filesystem::path find_module(const char* file) {
  const std::filesystem::path folder = std::filesystem::read_symlink("/proc/self/exe").parent_path();
  const std::filesystem::path installed = folder.parent_path() / "lib" / "lockstep" / file;
  return !exists(folder / file) && exists(installed) ? installed : folder / file;
}

}  // namespace lockstep
