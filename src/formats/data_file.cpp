#include "lockstep/formats/data_file.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>

#include "lockstep/core/error.h"

namespace lockstep {

DataFile::DataFile(const File& file) : path_(file.path()), stamp_(file.stamp()) {
  // A new descriptor is the lowest that is free, so its number tells how many are in use.
  constexpr int64_t kMostOpen = 256;
  if (file.descriptor() < std::min<int64_t>(kMostOpen, sysconf(_SC_OPEN_MAX) / 4) || !file.is_at(path_)) {
    open_ = std::make_shared<const File>(file.duplicate());
    posix_fadvise(open_->descriptor(), 0, 0, POSIX_FADV_RANDOM);
  }
}

void DataFile::read(int64_t offset, std::span<std::byte> destination) const {
  try {
    const std::shared_ptr<const File> file = open_ ? open_ : std::make_shared<const File>(File::open(path_));
    file->read(offset, destination);
    // Check the stamp after the read, so that no change can slip in between the check and the read.
    if (file->stamp() != stamp_) fail("{} has changed since the job began", path_.string());
  } catch (const Error& error) {
    fail("{}; mend the cause and start the same command again", error.what());
  }
}

}  // namespace lockstep
