#pragma once

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cstdint>
#include <filesystem>
#include <functional>
#include <map>
#include <string>
#include <vector>

/// Files and errors, for tests.
namespace lockstep::test {

using Path = std::filesystem::path;
using ::testing::AllOf, ::testing::ElementsAre, ::testing::HasSubstr, ::testing::Not;

/// A path in the source tree.
Path source_path(const std::string& relative);

/// An empty folder that is deleted afterwards.
class ScratchFolder {
 public:
  ScratchFolder();
  ~ScratchFolder();
  ScratchFolder(const ScratchFolder&) = delete;
  ScratchFolder& operator=(const ScratchFolder&) = delete;

  const Path& path() const { return path_; }
  Path operator/(const std::string& name) const { return path_ / name; }
  /// Makes the folders on the way, and gzips the content if the name ends in ".gz".
  Path write(const std::string& name, const std::string& content) const;

 private:
  Path path_;
};

std::string read_file(const Path& path);
/// Writes the bytes as they are.
void write_file(const Path& path, const std::string& content);
/// The names in a folder, sorted.
std::vector<std::string> names_in(const Path& folder);

/// An idx file whose values count 0, 1, 2, ... modulo `period`.
std::string idx_bytes(const std::vector<std::uint32_t>& shape, int period);
/// Writes the four files of a data set of 6 x 6 images in 3 classes.
void write_idx_data(const ScratchFolder& scratch, const std::string& folder, std::uint32_t train, std::uint32_t test,
                    const std::string& suffix = "");

std::map<std::string, std::vector<float>> read_f32_tensors(const Path& safetensors);

/// The message with which `action` is refused. Anything else fails the test.
std::string refusal_of(const std::function<void()>& action);

}  // namespace lockstep::test
