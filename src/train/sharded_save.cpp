#include "train/sharded_save.h"

#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <optional>

#include "lockstep/replica/weights.h"

namespace lockstep {

ShardedSave::ShardedSave(const Cluster& cluster, const StateTable& states, std::unique_ptr<CheckpointDraft> draft,
                         CheckpointContents contents, bool in_background)
    : cluster_(cluster), states_(states), draft_(std::move(draft)), contents_(std::move(contents)) {
  cluster_.on_root([&] { draft_->attempt([&] { files_.create(draft_->folder()); }); });
  folder_ = cluster_.broadcast(draft_ ? draft_->folder().string() : "");
  // The folder's name is new and random, so no host can have another of that name, or remember that it had none.
  sees_folder_ = cluster_.is_root() || access((folder_ / kModelFile).c_str(), W_OK) == 0;
  cluster_.together([&] {
    writing_ =
        std::async(in_background ? std::launch::async : std::launch::deferred, [this] { return write_own_pieces(); });
  });
}

bool ShardedSave::is_written() const {
  return cluster_.min(writing_.wait_for(std::chrono::seconds(0)) == std::future_status::ready ? 1 : 0) == 1;
}

void ShardedSave::commit(const RunFolder* folder) {
  std::vector<std::uint32_t> own;
  together([&] { own = writing_.get(); });
  const std::vector<std::string> is_blind = cluster_.gather(sees_folder_ || own.empty() ? "" : "blind");
  for (int rank = 0; rank < cluster_.size(); ++rank) {
    if (!is_blind[rank].empty()) relay(rank);
  }

  const std::vector<std::string> of_ranks =
      cluster_.gather(std::string(reinterpret_cast<const char*>(own.data()), own.size() * sizeof(std::uint32_t)));
  cluster_.on_root([&] {
    std::map<Piece, std::uint32_t> checksums;
    for (int rank = 0; rank < cluster_.size(); ++rank) {
      const char* next = of_ranks[rank].data();
      for (const Piece& piece : pieces_saved_by(rank, contents_, states_)) {
        std::memcpy(&checksums[piece], next, sizeof(std::uint32_t));
        next += sizeof(std::uint32_t);
      }
    }
    folder->finish_checkpoint(*draft_,
                              [&] { return draft_->commit(files_.digests(checksums), contents_.attachments); });
  });
}

std::vector<std::uint32_t> ShardedSave::write_own_pieces() const {
  const std::vector<Piece> pieces = pieces_saved_by(cluster_.rank(), contents_, states_);
  std::optional<TensorFiles::Writer> writer;
  if (sees_folder_ && !pieces.empty()) writer.emplace(files_, folder_);
  std::vector<std::uint32_t> checksums;
  std::vector<std::byte> buffer;
  for (const Piece& piece : pieces) {
    buffer.resize(piece.bytes);
    contents_.read(piece.tensor, piece.offset, buffer);
    if (writer) writer->write(piece, buffer);
    Digest digest;
    digest.add(buffer);
    checksums.push_back(digest.crc32);
  }
  if (writer) writer->finish();
  return checksums;
}

void ShardedSave::relay(int from) const {
  // After a failure the two ranks still pass every message, so that neither is left waiting.
  std::exception_ptr failure;
  const auto unless_failed = [&](int rank, const std::function<void()>& action) {
    try {
      if (cluster_.rank() == rank && !failure) action();
    } catch (const std::exception&) {
      failure = std::current_exception();
    }
  };
  std::optional<TensorFiles::Writer> writer;
  unless_failed(0, [&] { writer.emplace(files_, folder_); });
  std::vector<std::byte> buffer;
  for (const Piece& piece : pieces_saved_by(from, contents_, states_)) {
    buffer.resize(piece.bytes);
    unless_failed(from, [&] { contents_.read(piece.tensor, piece.offset, buffer); });
    cluster_.send_to_root(buffer, from);
    unless_failed(0, [&] { writer->write(piece, buffer); });
  }
  unless_failed(0, [&] { writer->finish(); });
  together([&] {
    if (failure) std::rethrow_exception(failure);
  });
}

void ShardedSave::together(const std::function<void()>& action) const {
  try {
    cluster_.together(action);
  } catch (const SharedError& error) {
    cluster_.on_root([&] { draft_->attempt([&] { throw error; }); });
  }
}

}  // namespace lockstep
