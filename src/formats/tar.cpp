#include "lockstep/formats/tar.h"

#include <archive.h>
#include <archive_entry.h>

#include <algorithm>
#include <array>
#include <exception>
#include <memory>
#include <new>

#include "lockstep/core/activity.h"
#include "lockstep/core/error.h"
#include "lockstep/core/units.h"

namespace lockstep {
namespace {

constexpr int64_t kBlockBytes = 512;
/// The limit on one member's headers: its long name, pax records and sparse map. libarchive keeps them all in memory,
/// and parses some in quadratic time.
constexpr int64_t kMaxMemberHeaderBytes = 128 << 10;

/// Feeds a file to libarchive, allowing at most kMaxMemberHeaderBytes of headers for each member.
class TarReader {
 public:
  TarReader(const File& file, int64_t start)
      : file_(file), size_(file.size()), start_(start), offset_(start), header_start_(start) {
    if (!archive_) throw std::bad_alloc();
    archive_read_support_format_tar(archive_.get());
    check(archive_read_open2(archive_.get(), this, nullptr, read, skip, nullptr));
  }

  /// Null after the last member.
  archive_entry* next_header() {
    header_start_ = position();
    archive_entry* entry = nullptr;
    return check(archive_read_next_header(archive_.get(), &entry)) == ARCHIVE_EOF ? nullptr : entry;
  }

  void skip_content() { check(archive_read_data_skip(archive_.get())); }

  int64_t position() const { return start_ + archive_filter_bytes(archive_.get(), 0); }

 private:
  /// Only a warning about the character set of a name is harmless. After any other, or after ARCHIVE_RETRY, libarchive
  /// would go on without the header that it could not read.
  int check(int status) const {
    if (failure_) std::rethrow_exception(failure_);
    if (status >= ARCHIVE_OK) return status;
    const char* message = archive_error_string(archive_.get());
    const std::string_view cause = message != nullptr ? message : "no cause is known";
    if (status == ARCHIVE_WARN && cause.find("can't be converted") != std::string_view::npos) return status;
    refuse("{} is damaged, cut short or not a plain tar file ({}); unpack it if it is compressed, or copy it again",
           file_.path().string(), cause);
  }

  int64_t fill_buffer() {
    const int64_t bytes =
        std::min({std::ssize(buffer_), size_ - offset_, header_start_ + kMaxMemberHeaderBytes - offset_});
    if (bytes <= 0 && offset_ < size_) {
      refuse("{} has more than {} of headers for the member at byte {}; pack it again with `tar --no-xattrs`",
             file_.path().string(), format_bytes(kMaxMemberHeaderBytes), header_start_);
    }
    if (bytes <= 0) return 0;
    file_.read(offset_, std::span(buffer_).first(bytes));
    offset_ += bytes;
    return bytes;
  }

  /// libarchive's read callback. An exception must not pass through libarchive, so it is stored for check() to rethrow.
  static la_ssize_t read(archive* /*archive*/, void* reader, const void** bytes) {
    auto& self = *static_cast<TarReader*>(reader);
    *bytes = self.buffer_.data();
    try {
      return self.fill_buffer();
    } catch (...) {
      self.failure_ = std::current_exception();
      return ARCHIVE_FATAL;
    }
  }

  static la_int64_t skip(archive* /*archive*/, void* reader, la_int64_t wanted) {
    auto& self = *static_cast<TarReader*>(reader);
    const int64_t bytes = std::min<int64_t>(wanted, self.size_ - self.offset_);
    self.offset_ += bytes;
    return bytes;
  }

  const File& file_;
  int64_t size_;
  int64_t start_;
  int64_t offset_;  // The first byte that libarchive has not been given.
  int64_t header_start_;
  std::array<std::byte, 8 * kBlockBytes> buffer_{};
  std::exception_ptr failure_;
  std::unique_ptr<archive, int (*)(archive*)> archive_{archive_read_new(), archive_read_free};
};

/// Checks the end-of-archive marker: two blocks of zeros, of which some writers omit the second. libarchive accepts an
/// archive that is truncated between two members, and takes a zeroed header for the end.
void check_end_mark(const File& file, int64_t offset) {
  const std::string name = file.path().string();
  const std::string mark = file.read_text(offset, std::min(2 * kBlockBytes, file.size() - offset));
  if (std::ssize(mark) < kBlockBytes) refuse("{} is cut short: it has no end mark; download or copy it again", name);
  if (mark.find_first_not_of('\0') != std::string::npos) {
    refuse("{} is damaged or cut short at byte {}; download or copy it again", name, offset);
  }
}

/// The first block from `offset` on that is not all zeros, or else the end of the file.
int64_t skip_zeros(const File& file, int64_t offset) {
  for (const int64_t size = file.size(); offset < size;) {
    const std::string piece = file.read_text(offset, std::min(128 * kBlockBytes, size - offset));
    const std::size_t first = piece.find_first_not_of('\0');
    if (first != std::string::npos) return offset + static_cast<int64_t>(first) / kBlockBytes * kBlockBytes;
    offset += std::ssize(piece);
  }
  return offset;
}

/// Visits the members of the archive at `start`, and returns the offset of its end-of-archive marker.
int64_t visit_archive(const File& file, int64_t start, const std::function<void(const TarMember&)>& visit) {
  const std::string name = file.path().string();
  const int64_t size = file.size();
  TarReader reader(file, start);
  int64_t end = start;
  while (archive_entry* entry = reader.next_header()) {
    activity::pulse();
    const char* path = archive_entry_pathname(entry);
    const TarMember member{path != nullptr ? path : "", reader.position(), archive_entry_size(entry)};
    if (archive_entry_sparse_count(entry) > 0 || archive_entry_hardlink(entry) != nullptr ||
        archive_entry_filetype(entry) == AE_IFLNK) {
      refuse("{} holds {:.300} as a link or a sparse file; pack it again with `tar -h --hard-dereference`", name,
             member.name);
    }
    if (member.bytes < 0 || member.bytes > size - member.offset) {
      refuse("{} is cut short within {:.300}; download or copy it again", name, member.name);
    }
    // A pax record can override a member's stored size, which would make the member overlap its neighbours.
    reader.skip_content();
    end = reader.position();
    if (archive_entry_filetype(entry) != AE_IFREG) continue;
    if (end != member.offset + round_up(member.bytes, kBlockBytes)) {
      refuse("{} gives two sizes for {:.300}; pack it again without `tar --sparse`", name, member.name);
    }
    visit(member);
  }
  check_end_mark(file, end);
  return end;
}

}  // namespace

// Archives joined with `cat` keep their end-of-archive markers, so reading continues past each marker.
void for_each_tar_member(const File& file, const std::function<void(const TarMember&)>& visit) {
  int64_t start = 0;
  do {
    start = skip_zeros(file, visit_archive(file, start, visit));
  } while (start < file.size());
}

}  // namespace lockstep
