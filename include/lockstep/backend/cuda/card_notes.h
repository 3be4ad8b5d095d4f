#pragma once

#include <filesystem>
#include <set>
#include <string>
#include <utility>

namespace lockstep::cuda {

/// What this build has learned of one kind of card with one set of libraries: the kernels that have passed their cases,
/// and the engines that have faulted or failed one. Each note is a line of a file, which jobs on several hosts may
/// share. A note that is lost is only learned again.
class CardNotes {
 public:
  /// The note that says that cuDNN's attention has failed a case of the self-test.
  static constexpr const char* kWrongAttention = "wrong: cuDNN's attention";

  explicit CardNotes(std::filesystem::path file) : file_(std::move(file)) {}

  const std::filesystem::path& file() const { return file_; }
  /// All notes, including those that other processes have written.
  std::set<std::string> read() const;
  /// Returns false if the file cannot be written. The note then holds for this process alone.
  bool add(const std::string& note);

  /// When a case of the self-test fails, the engines that it ran are suspects. If the case passes without them, they
  /// are noted as wrong.
  /// @{
  /// A backend calls this for each engine that it takes, with the note that would rule that engine out.
  void uses(const std::string& note) { used_.insert(note); }
  std::set<std::string> take_used() { return std::exchange(used_, {}); }
  /// Adds a note for this process only, without writing the file.
  void suspect(const std::string& note) { added_.insert(note); }
  bool is_own(const std::string& note) const { return added_.contains(note); }
  /// @}

 private:
  std::filesystem::path file_;
  std::set<std::string> added_;
  std::set<std::string> used_;
};

}  // namespace lockstep::cuda
