#include "lockstep/formats/unpacking_reader.h"

#include <archive.h>

#include <new>

#include "lockstep/core/activity.h"
#include "lockstep/core/error.h"

namespace lockstep {

UnpackingReader::UnpackingReader(const std::filesystem::path& path)
    : name_(path.string()),
      stored_(path, /*may_be_pipe=*/true),
      buffer_(kMebibyte / 32),
      archive_(archive_read_new(), archive_read_free) {
  if (!archive_) throw std::bad_alloc();
  for (const auto support :
       {archive_read_support_filter_zstd, archive_read_support_filter_xz, archive_read_support_filter_bzip2,
        archive_read_support_format_raw, archive_read_support_format_empty}) {
    support(archive_.get());
  }
  const auto fill = [](archive* /*archive*/, void* reader, const void** bytes) -> la_ssize_t {
    auto& self = *static_cast<UnpackingReader*>(reader);
    *bytes = self.buffer_.data();
    try {
      return self.stored_.read(self.buffer_);
    } catch (...) {
      self.failure_ = std::current_exception();
      return ARCHIVE_FATAL;
    }
  };
  check(archive_read_open(archive_.get(), this, nullptr, fill, nullptr));
  archive_entry* entry = nullptr;
  is_empty_ = check(archive_read_next_header(archive_.get(), &entry)) == ARCHIVE_EOF;
}

int64_t UnpackingReader::read(std::span<std::byte> destination) {
  int64_t count = 0;
  for (int64_t more = is_empty_ ? 0 : 1; more > 0 && count < std::ssize(destination); count += more) {
    more = check(
        archive_read_data(archive_.get(), &destination[count], std::min(std::ssize(destination) - count, kMebibyte)));
    activity::pulse();
  }
  return count;
}

int64_t UnpackingReader::check(int64_t status) const {
  if (failure_) std::rethrow_exception(failure_);
  if (status >= 0) return status;
  const char* cause = archive_error_string(archive_.get());
  refuse("{} is cut short or damaged ({}); download or copy it again", name_,
         cause != nullptr ? cause : "no cause is known");
}

}  // namespace lockstep
