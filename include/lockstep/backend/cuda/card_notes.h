#pragma once

#include <filesystem>
#include <set>
#include <string>

namespace lockstep::cuda {

/// What this build has learned of one kind of card with one set of libraries: the kernels that have passed their cases,
/// and the engines that have faulted. Each note is a line of a file, which jobs on several hosts may share. A note that
/// is lost is only learned again.
class CardNotes {
 public:
  /// A case of the self-test has failed with cuDNN's attention.
  static constexpr const char* kWrongAttention = "wrong: cuDNN's attention";

  explicit CardNotes(std::filesystem::path file) : file_(std::move(file)) {}

  const std::filesystem::path& file() const { return file_; }
  /// Those of other processes too.
  std::set<std::string> read() const;
  /// Returns false if the file cannot be written. The note then holds for this process alone.
  bool add(const std::string& note);

 private:
  std::filesystem::path file_;
  std::set<std::string> added_;
};

}  // namespace lockstep::cuda
