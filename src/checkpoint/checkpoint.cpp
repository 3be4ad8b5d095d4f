#include "lockstep/checkpoint/checkpoint.h"

#include <algorithm>
#include <charconv>

#include "checkpoint/manifest.h"
#include "lockstep/core/error.h"

namespace lockstep {
namespace {

namespace fs = std::filesystem;

constexpr const char* kModelFile = "model.safetensors";
constexpr const char* kOptimizerFile = "optimizer.safetensors";
constexpr const char* kManifestFile = "manifest.json";
constexpr std::string_view kStepPrefix = "step-";

std::string folder_name(int64_t step) { return fmt::format("{}{:08}", kStepPrefix, step); }

/// Empty for any name that we would not have given, such as a user's "step-00000500.backup".
std::optional<int64_t> step_of(const Path& folder) {
  const std::string name = folder.filename().string();
  int64_t step = 0;
  if (name.starts_with(kStepPrefix)) std::from_chars(name.data() + kStepPrefix.size(), name.data() + name.size(), step);
  return name == folder_name(step) ? std::optional(step) : std::nullopt;
}

FileDigest write_tensors(const Path& path, const TensorTypes& tensors, const CheckpointContents& contents) {
  File file = File::create(path);
  FileDigest digest;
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

FileDigest digest_of(const Path& path) {
  const File file = File::open(path);
  FileDigest digest;
  std::vector<std::byte> buffer(kPieceBytes);
  for (const int64_t size = file.size(); digest.bytes < size;) {
    const auto piece = std::span(buffer).first(std::min(kPieceBytes, size - digest.bytes));
    file.read(digest.bytes, piece);
    digest.add(piece);
  }
  return digest;
}

Manifest verify_files(const Path& folder) {
  ManifestFile content = read_manifest(folder / kManifestFile);
  for (const char* name : {kModelFile, kOptimizerFile}) {
    if (digest_of(folder / name) != content.files[name]) {
      refuse("{} is damaged: its size or checksum is not the one in {}", (folder / name).string(), kManifestFile);
    }
  }
  return content.manifest;
}

}  // namespace

void save_checkpoint(const Path& checkpoints, const Manifest& manifest, const CheckpointContents& contents) {
  const Path target = checkpoints / folder_name(manifest.step);
  const Path temporary = temporary_name(target);
  try {
    fs::create_directories(temporary);
    ManifestFile content{manifest};
    content.files[kModelFile] = write_tensors(temporary / kModelFile, contents.model, contents);
    content.files[kOptimizerFile] = write_tensors(temporary / kOptimizerFile, contents.optimizer, contents);
    File file = File::create(temporary / kManifestFile);
    file.write(format_manifest(content));
    file.finish();
    sync_folder(temporary);
    commit_rename(temporary, target);
  } catch (const std::exception& error) {
    std::error_code ignored;
    fs::remove_all(temporary, ignored);
    fail("cannot save {}: {}. Earlier checkpoints are whole; mend the cause and start the same command again",
         target.string(), error.what());
  }
}

bool is_checkpoint(const Path& folder) {
  std::error_code ignored;
  return fs::exists(folder / kManifestFile, ignored);
}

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

void keep_newest_checkpoints(const Path& checkpoints, int64_t count) {
  const std::vector<Path> folders = list_checkpoints(checkpoints);
  for (int64_t index = 0; index < std::ssize(folders) - count; ++index) {
    // Renamed first, so that a folder named step-* is always complete.
    const Path doomed = temporary_name(folders[index]);
    commit_rename(folders[index], doomed);
    fs::remove_all(doomed);
  }
}

Checkpoint::Checkpoint(Path folder)
    : folder_(std::move(folder)),
      manifest_(verify_files(folder_)),
      model_(folder_ / kModelFile),
      optimizer_(folder_ / kOptimizerFile) {}

}  // namespace lockstep
