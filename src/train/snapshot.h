#pragma once

#include <future>

#include "lockstep/checkpoint/checkpoint.h"

namespace lockstep {

/// Copies of the pieces that a rank saves, in its host's memory. They stay allocated, since touching new pages takes
/// longer than copying.
class Snapshot {
 public:
  /// Begins to allocate the copies on another thread, so that the first save is as quick as the rest.
  void prepare(std::vector<Piece> pieces);

  /// Copies these pieces of `contents`, and makes it read them from the copies, so that training can continue.
  void take(const std::vector<Piece>& pieces, CheckpointContents& contents);

 private:
  std::map<Piece, std::vector<std::byte>> copies_;
  std::future<void> preparing_;
};

}  // namespace lockstep
