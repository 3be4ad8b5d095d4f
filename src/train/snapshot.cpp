#include "train/snapshot.h"

#include <algorithm>

#include "lockstep/core/activity.h"

namespace lockstep {

void Snapshot::prepare(const CheckpointContents& contents) {
  preparing_ = std::async(std::launch::async, [this, all = std::array{contents.model, contents.optimizer}] {
    for (const TensorTypes& tensors : all) {
      for (const auto& [name, type] : tensors) copies_[name].resize(type.bytes());
    }
  });
}

decltype(CheckpointContents::read) Snapshot::take(const CheckpointContents& contents, bool all) {
  const auto is_copied = [all, &sharded = sharded_](const std::string& name) { return all || sharded.contains(name); };
  cluster_.on_root([&] {
    if (preparing_.valid()) preparing_.get();
    for (const TensorTypes* tensors : {&contents.model, &contents.optimizer}) {
      for (const auto& [name, type] : *tensors) {
        if (is_copied(name)) copies_[name].resize(type.bytes());
        if (all && !sharded_.contains(name)) contents.read(name, 0, copies_[name]);
        activity::pulse();
      }
    }
  });
  for (const auto& [name, type] : sharded_) gather(contents, name, type.bytes());

  return [this, is_copied, read = contents.read](const std::string& name, int64_t offset, std::span<std::byte> piece) {
    if (!is_copied(name)) return read(name, offset, piece);
    std::copy_n(copies_.at(name).begin() + offset, piece.size(), piece.begin());
  };
}

// Each byte is zero on all ranks but one, so an integer all-reduce assembles the shards exactly.
void Snapshot::gather(const CheckpointContents& contents, const std::string& name, int64_t bytes) {
  std::vector<int64_t> words;
  for (int64_t offset = 0; offset < bytes; offset += kPieceBytes) {
    const int64_t size = std::min(kPieceBytes, bytes - offset);
    words.assign(ceil_div(size, sizeof(int64_t)), 0);
    const std::span piece = std::as_writable_bytes(std::span(words)).first(size);
    cluster_.together([&] { contents.read(name, offset, piece); });
    cluster_.sum(words);
    if (cluster_.is_root()) std::ranges::copy(piece, copies_.at(name).begin() + offset);
  }
}

}  // namespace lockstep
