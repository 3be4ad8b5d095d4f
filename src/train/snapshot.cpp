#include "train/snapshot.h"

#include <algorithm>

#include "lockstep/core/activity.h"

namespace lockstep {

void Snapshot::prepare(std::vector<Piece> pieces) {
  preparing_ = std::async(std::launch::async, [this, pieces = std::move(pieces)] {
    for (const Piece& piece : pieces) copies_[piece].resize(piece.bytes);
  });
}

void Snapshot::take(const std::vector<Piece>& pieces, CheckpointContents& contents) {
  if (preparing_.valid()) preparing_.get();
  for (const Piece& piece : pieces) {
    std::vector<std::byte>& copy = copies_[piece];
    copy.resize(piece.bytes);
    contents.read(piece.tensor, piece.offset, copy);
    activity::pulse();
  }
  contents.read = [this](const std::string& name, int64_t offset, std::span<std::byte> bytes) {
    std::ranges::copy(copies_.at({name, offset, std::ssize(bytes)}), bytes.begin());
  };
}

}  // namespace lockstep
