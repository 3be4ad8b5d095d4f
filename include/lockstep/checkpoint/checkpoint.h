#pragma once

#include <functional>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "lockstep/core/error.h"
#include "lockstep/core/path.h"
#include "lockstep/formats/checksum.h"
#include "lockstep/formats/safetensors.h"

/// Checkpoints on disk, in the format of docs/checkpoints.md. Only rank 0 calls these.
namespace lockstep {

/// Tensors travel between disk, host and device in pieces of at most this size.
constexpr int64_t kPieceBytes = 4 * kMebibyte;

constexpr const char* kBestCheckpoint = "best";
constexpr const char* kManifestFile = "manifest.json";
constexpr const char* kModelFile = "model.safetensors";
constexpr const char* kOptimizerFile = "optimizer.safetensors";

/// How a run's evaluations have gone since its best, for early stopping.
struct Plateau {
  int64_t last_step = 0;  ///< The step of the last evaluation, or 0 if there has been none.
  double best = 0;
  int64_t evaluations = 0;  ///< How many evaluations since the best have not been better.
};

/// A checkpoint's metadata: the run's progress and settings when it was saved.
struct Manifest {
  int64_t step = 0;
  int64_t data_position = 0;
  int64_t micro_batch_size = 0;
  int ranks = 0;
  std::string config;                      ///< The resolved config.
  std::map<std::string, int64_t> engines;  ///< The backend's EngineChoices, if it makes any.
  std::optional<std::uint32_t> data_checksum;
  int threads = 0;  ///< The threads of each rank; 0 if unknown.
  std::string platform;
  std::map<std::string, double> metrics;     ///< In the best checkpoint only: the metric that made it best.
  std::vector<std::vector<double>> history;  ///< The task's History of the finished phases.
  int64_t loss_chunk = 0;                    ///< 0 if there was none, or it is not known.
  std::vector<int64_t> samples;              ///< The training and evaluation sample counts. Empty if unknown.
  std::map<std::string, int64_t> split;      ///< The data's SplitRules.
  Plateau plateau;
  int shard_ranks = 0;  ///< The ranks that shared one copy of the model: 1 without sharding, and 0 if unknown.
  bool shard_weights = false;
  bool recompute = false;
  bool fusions = false;
};

/// Small files saved with the weights, such as a tokenizer's, by name.
using Attachments = std::map<std::string, std::string>;

/// Some bytes of a tensor, at most kPieceBytes.
struct Piece {
  std::string tensor;
  int64_t offset = 0;
  int64_t bytes = 0;

  auto operator<=>(const Piece&) const = default;
};

struct CheckpointContents {
  TensorTypes model;
  TensorTypes optimizer;
  /// Gives a piece of a tensor, from a byte offset within it.
  std::function<void(const std::string& name, int64_t offset, std::span<std::byte> piece)> read;
  Attachments attachments;
};

/// A checkpoint that is being written, in a temporary folder. It appears whole and durable, or not at all.
class CheckpointDraft {
 public:
  enum class Kind : std::uint8_t {
    kStep,
    kBest,  ///< checkpoints/best, which replaces the previous one.
  };

  CheckpointDraft(const Path& checkpoints, Manifest manifest, Kind kind = Kind::kStep);

  const Path& folder() const { return temporary_.path(); }
  int64_t step() const { return manifest_.step; }

  /// Writes the two files of tensors, and commits.
  Path write(const CheckpointContents& contents) const;
  /// Adds the attachments and the manifest to the `tensor_files` in folder(), which must be complete and synced. Then
  /// renames the folder, and returns its new path.
  Path commit(const std::map<std::string, Digest>& tensor_files, const Attachments& attachments) const;

  /// Runs a part of the save, and words its error as this checkpoint's.
  void attempt(const std::function<void()>& action) const;

 private:
  Manifest manifest_;
  Kind kind_;
  Path target_;
  Temporary temporary_;
};

/// Deletes what a killed job was writing or deleting, and puts back a best checkpoint that it was replacing.
void tidy_checkpoints(const Path& checkpoints);

/// Prefixes a checkpoint's name with a word such as "damaged", so that it is neither used nor deleted. Returns the new
/// path.
Path set_checkpoint_aside(const Path& folder, const std::string& reason);

/// Thrown when a checkpoint's files differ from what was written, but not for a read error or a newer format.
class DamagedCheckpoint : public Error {
 public:
  explicit DamagedCheckpoint(const std::string& message) : Error(ExitStatus::kRefused, message) {}
};

/// Reads and checks the manifest alone.
Manifest read_checkpoint_manifest(const Path& folder);

/// Reads and checks only the attachments.
Attachments read_checkpoint_attachments(const Path& folder);

/// Whether the folder has a manifest, valid or not.
bool is_checkpoint(const Path& folder);

/// The checkpoints in a folder, oldest first. None if there is no such folder.
std::vector<Path> list_checkpoints(const Path& checkpoints);

/// The step in a checkpoint folder's name. Empty for a name that we would not write, such as "step-00000500.backup".
std::optional<int64_t> step_of(const Path& folder);

std::optional<Path> find_best_checkpoint(const Path& checkpoints);

/// Exempts a checkpoint from pruning, by leaving a file in it that gives the reason.
void exempt_from_pruning(const Path& folder, const std::string& reason);

/// Deletes all but the newest `count` checkpoints. Spares those marked by exempt_from_pruning(), and those whose step
/// is a multiple of `every_steps`, unless that is 0. Also leaves those for which `defer` returns true.
void keep_newest_checkpoints(const Path& checkpoints, int64_t count, int64_t every_steps = 0,
                             const std::function<bool(const Path& folder)>& defer = {});

/// Deletes a checkpoint, unless exempt_from_pruning() has marked it.
void prune_checkpoint(const Path& folder);

/// An open checkpoint whose checksums have been verified. It can still be read when its folder has been deleted.
class Checkpoint {
 public:
  /// Refuses a damaged checkpoint, and one of a newer format.
  explicit Checkpoint(Path folder);

  const Path& folder() const { return folder_; }
  const Manifest& manifest() const { return manifest_; }
  const SafetensorsReader& model() const { return *model_; }
  const SafetensorsReader& optimizer() const { return *optimizer_; }
  const Attachments& attachments() const { return attachments_; }

 private:
  Path folder_;
  Manifest manifest_;
  Attachments attachments_;
  std::optional<SafetensorsReader> model_;
  std::optional<SafetensorsReader> optimizer_;
};

}  // namespace lockstep
