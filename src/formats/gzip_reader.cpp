#include "lockstep/formats/gzip_reader.h"

#include <zlib.h>

#include <algorithm>
#include <cstring>
#include <vector>

#include "lockstep/core/activity.h"
#include "lockstep/core/error.h"
#include "lockstep/formats/file.h"

namespace lockstep {

GzipReader::GzipReader(std::filesystem::path path, bool may_be_pipe) : path_(std::move(path)), file_(nullptr, gzclose) {
  // Opening a pipe would wait for a writer, and every rank has to read the same bytes.
  if (!may_be_pipe) require_plain_file(path_);
  file_.reset(gzopen(path_.c_str(), "rbe"));
  if (!file_) refuse("cannot read {}: {}", path_.string(), std::strerror(errno));
}

int64_t GzipReader::read(std::span<std::byte> destination) {
  z_size_t count = 0;
  for (z_size_t more = 1; more > 0 && count < destination.size(); count += more) {
    more = gzfread(&destination[count], 1, std::min<z_size_t>(destination.size() - count, kMebibyte), file_.get());
    activity::pulse();
  }
  int status = Z_OK;
  const char* message = gzerror(file_.get(), &status);  // The message begins with the path.
  if (status == Z_ERRNO) refuse("cannot read {}", message);
  if (status != Z_OK) refuse("{}: it is cut short or damaged; download or copy it again", message);
  return static_cast<int64_t>(count);
}

int64_t GzipReader::position() const { return gzoffset(file_.get()); }

int64_t GzipReader::content_bytes(const std::filesystem::path& path, int64_t limit) {
  GzipReader reader(path);
  if (gzdirect(reader.file_.get()) == 1) return static_cast<int64_t>(std::filesystem::file_size(path));
  std::vector<std::byte> piece(kMebibyte);
  int64_t total = 0;
  for (int64_t count = 0; total <= limit && (count = reader.read(piece)) > 0;) total += count;
  return total;
}

}  // namespace lockstep
