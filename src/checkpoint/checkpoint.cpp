#include "lockstep/checkpoint/checkpoint.h"

#include <algorithm>
#include <charconv>

#include "checkpoint/manifest.h"
#include "lockstep/core/error.h"
#include "lockstep/core/log.h"

namespace lockstep {
namespace {

namespace fs = std::filesystem;

constexpr const char* kKeepFile = "KEEP";
constexpr const char* kDisplacedBest = "best.previous";
constexpr std::string_view kStepPrefix = "step-";

std::string folder_name(int64_t step) { return fmt::format("{}{:08}", kStepPrefix, step); }

Digest write_tensors(const Path& path, const TensorTypes& tensors, const CheckpointContents& contents) {
  File file = File::create(path);
  Digest digest;
  const auto write = [&](std::span<const std::byte> piece) {
    file.write(piece);
    digest.add(piece);
  };
  const std::string header = safetensors_header(tensors);
  write(std::as_bytes(std::span(header)));

  std::vector<std::byte> buffer(kPieceBytes);
  for (const auto& [name, type] : tensors) {
    for (int64_t offset = 0; offset < type.bytes(); offset += kPieceBytes) {
      const auto piece = std::span(buffer).first(std::min(kPieceBytes, type.bytes() - offset));
      contents.read(name, offset, piece);
      write(piece);
    }
  }
  file.finish();
  return digest;
}

Path present_file(const Path& folder, const std::string& name) {
  // exists() reports any other failure as an error, which is no sign of damage.
  if (std::error_code error; !fs::exists(folder / name, error) && !error) {
    throw DamagedCheckpoint(fmt::format("{} is missing", (folder / name).string()));
  }
  return folder / name;
}

void verify(const File& file, const Digest& digest) {
  if (digest_of(file) == digest) return;
  throw DamagedCheckpoint(
      fmt::format("{} is damaged: its size or checksum is not the one in {}", file.path().string(), kManifestFile));
}

bool holds_tensors(const std::string& name) { return name == kModelFile || name == kOptimizerFile; }

Attachments read_attachments(const Path& folder, const ManifestFile& content) {
  constexpr int64_t kMaxBytes = 256 * kMebibyte;
  Attachments attachments;
  for (const auto& [name, digest] : content.files) {
    if (holds_tensors(name)) continue;
    const File file = File::open(present_file(folder, name));
    verify(file, digest);
    attachments[name] = read_small_file(file.through_descriptor(), kMaxBytes);
  }
  return attachments;
}

void write_text(const Path& path, std::string_view text) {
  File file = File::create(path);
  file.write(text);
  file.finish();
}

/// Renames the folder before deleting it, so that a folder with a checkpoint's name is always complete.
void delete_checkpoint(const Path& folder) {
  const Path doomed = temporary_name(folder);
  commit_rename(folder, doomed);
  fs::remove_all(doomed);
}

}  // namespace

std::optional<int64_t> step_of(const Path& folder) {
  const std::string name = folder.filename().string();
  int64_t step = 0;
  if (name.starts_with(kStepPrefix)) std::from_chars(name.data() + kStepPrefix.size(), name.data() + name.size(), step);
  return name == folder_name(step) ? std::optional(step) : std::nullopt;
}

CheckpointDraft::CheckpointDraft(const Path& checkpoints, Manifest manifest, Kind kind)
    : manifest_(std::move(manifest)),
      kind_(kind),
      target_(checkpoints / (kind == Kind::kBest ? kBestCheckpoint : folder_name(manifest_.step))),
      temporary_(target_) {
  if (kind == Kind::kBest && fs::exists(checkpoints / kDisplacedBest)) delete_checkpoint(checkpoints / kDisplacedBest);
  attempt([&] { fs::create_directories(folder()); });
}

Path CheckpointDraft::write(const CheckpointContents& contents) const {
  std::map<std::string, Digest> files;
  attempt([&] {
    files[kModelFile] = write_tensors(folder() / kModelFile, contents.model, contents);
    files[kOptimizerFile] = write_tensors(folder() / kOptimizerFile, contents.optimizer, contents);
  });
  return commit(files, contents.attachments);
}

// Shared filesystems cannot swap two folders atomically, so the old best is moved aside first.
Path CheckpointDraft::commit(const std::map<std::string, Digest>& tensor_files, const Attachments& attachments) const {
  const Path displaced = target_.parent_path() / kDisplacedBest;
  attempt([&] {
    ManifestFile content{manifest_, tensor_files};
    for (const auto& [name, text] : attachments) {
      write_text(folder() / name, text);
      content.files[name].add(std::as_bytes(std::span(text)));
    }
    write_text(folder() / kManifestFile, format_manifest(content));
    sync_folder(folder());
    if (kind_ == Kind::kBest && fs::exists(target_)) commit_rename(target_, displaced);
    commit_rename(folder(), target_);
  });
  try {
    if (kind_ == Kind::kBest && fs::exists(displaced)) delete_checkpoint(displaced);
  } catch (const std::exception& error) {
    log::warn("the best checkpoint before this one could not be deleted: {}", error.what());
  }
  return target_;
}

void CheckpointDraft::attempt(const std::function<void()>& action) const {
  try {
    action();
  } catch (const std::exception& error) {
    fail("cannot save {}: {}. Earlier checkpoints are whole; mend the cause and start the same command again",
         target_.string(), error.what());
  }
}

void tidy_checkpoints(const Path& checkpoints) {
  remove_temporaries(checkpoints);
  if (!fs::exists(checkpoints / kDisplacedBest)) return;
  if (fs::exists(checkpoints / kBestCheckpoint)) {
    delete_checkpoint(checkpoints / kDisplacedBest);
  } else {
    commit_rename(checkpoints / kDisplacedBest, checkpoints / kBestCheckpoint);
  }
}

Path set_checkpoint_aside(const Path& folder, const std::string& reason) {
  const std::string name = reason + "-" + folder.filename().string();
  Path aside = folder.parent_path() / name;
  for (int number = 2; fs::exists(aside); ++number) aside.replace_filename(fmt::format("{}-{}", name, number));
  commit_rename(folder, aside);
  return aside;
}

Manifest read_checkpoint_manifest(const Path& folder) {
  return read_manifest(present_file(folder, kManifestFile)).manifest;
}

Attachments read_checkpoint_attachments(const Path& folder) {
  return read_attachments(folder, read_manifest(present_file(folder, kManifestFile)));
}

bool is_checkpoint(const Path& folder) { return is_present(folder / kManifestFile); }

std::vector<Path> list_checkpoints(const Path& checkpoints) {
  // Any other failure must not pass for "no checkpoints", or the run would start afresh.
  std::error_code error;
  const fs::directory_iterator entries(checkpoints, error);
  if (error && error != std::errc::no_such_file_or_directory && error != std::errc::not_a_directory) {
    refuse("cannot read {}: {}", checkpoints.string(), error.message());
  }
  std::vector<Path> folders;
  for (const Path& entry : entries) {
    if (step_of(entry)) folders.push_back(entry);
  }
  std::ranges::sort(folders, {}, step_of);
  return folders;
}

std::optional<Path> find_best_checkpoint(const Path& checkpoints) {
  // A job may be replacing the best checkpoint and finish between two checks, so the usual name is tried twice.
  for (const char* name : {kBestCheckpoint, kDisplacedBest, kBestCheckpoint}) {
    if (is_checkpoint(checkpoints / name)) return checkpoints / name;
  }
  return {};
}

void exempt_from_pruning(const Path& folder, const std::string& reason) {
  replace_file(folder / kKeepFile, reason + "\nIt is not pruned as long as this file is here.\n");
}

void keep_newest_checkpoints(const Path& checkpoints, int64_t count, int64_t every_steps,
                             const std::function<bool(const Path& folder)>& defer) {
  const std::vector<Path> folders = list_checkpoints(checkpoints);
  for (int64_t index = 0; index < std::ssize(folders); ++index) {
    if (fs::exists(folders[index] / kKeepFile)) continue;
    // The checkpoint is marked, so that it survives a later launch without this setting.
    if (every_steps > 0 && step_of(folders[index]).value() % every_steps == 0) {
      exempt_from_pruning(folders[index], "Its step is a multiple of checkpoint.keep_every_steps.");
    } else if (index < std::ssize(folders) - count && !(defer && defer(folders[index]))) {
      delete_checkpoint(folders[index]);
    }
  }
}

void prune_checkpoint(const Path& folder) {
  if (!fs::exists(folder / kKeepFile)) delete_checkpoint(folder);
}

Checkpoint::Checkpoint(Path folder) : folder_(std::move(folder)) {
  ManifestFile content = read_manifest(present_file(folder_, kManifestFile));
  // Open all files before the slow verification, since a job may prune the folder at any time.
  File model = File::open(present_file(folder_, kModelFile));
  File optimizer = File::open(present_file(folder_, kOptimizerFile));
  attachments_ = read_attachments(folder_, content);
  verify(model, content.files[kModelFile]);
  verify(optimizer, content.files[kOptimizerFile]);
  manifest_ = std::move(content.manifest);
  model_.emplace(std::move(model));
  optimizer_.emplace(std::move(optimizer));
}

}  // namespace lockstep
