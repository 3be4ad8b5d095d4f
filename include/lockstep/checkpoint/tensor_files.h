#pragma once

#include <map>
#include <span>
#include <string>

#include "lockstep/checkpoint/checkpoint.h"

namespace lockstep {

/// The layout of a checkpoint's two files of tensors, for several ranks that each write some pieces of them.
class TensorFiles {
 public:
  explicit TensorFiles(const CheckpointContents& contents);

  /// Makes the files with their headers, at their full size. A client of NFS may fill up a page past a file's end with
  /// zeros, and would then overwrite another host's bytes.
  void create(const Path& folder) const;

  /// The digest of each file, from the CRC-32 of all pieces.
  std::map<std::string, Digest> digests(const std::map<Piece, std::uint32_t>& checksums) const;

  /// Writes pieces into the files that create() has made.
  class Writer {
   public:
    Writer(const TensorFiles& layout, const Path& folder);
    void write(const Piece& piece, std::span<const std::byte> bytes);
    /// Syncs and closes the files.
    void finish();

   private:
    const TensorFiles& layout_;
    std::map<std::string, File> files_;
  };

 private:
  struct Layout {
    std::string header;
    int64_t bytes = 0;
  };
  struct Place {
    std::string file;
    int64_t offset = 0;
  };

  std::map<std::string, Layout> files_;  // By the file's name.
  std::map<std::string, Place> places_;  // By the tensor's name.
};

}  // namespace lockstep
