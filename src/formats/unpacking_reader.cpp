#include "lockstep/formats/unpacking_reader.h"

#include <archive.h>
#include <archive_entry.h>

#include <new>

#include "lockstep/core/activity.h"
#include "lockstep/core/error.h"

namespace lockstep {

UnpackingReader::UnpackingReader(const std::filesystem::path& path, Contents contents)
    : name_(path.string()),
      stored_(path, /*may_be_pipe=*/true),
      buffer_(kMebibyte / 32),
      archive_(archive_read_new(), archive_read_free) {
  if (!archive_) throw std::bad_alloc();
  for (const auto support :
       {archive_read_support_filter_zstd, archive_read_support_filter_xz, archive_read_support_filter_bzip2,
        contents == Contents::kTar ? archive_read_support_format_tar : archive_read_support_format_raw,
        archive_read_support_format_empty}) {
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
  if (contents == Contents::kTar) return;
  archive_entry* entry = nullptr;
  is_empty_ = check(archive_read_next_header(archive_.get(), &entry)) == ARCHIVE_EOF;
}

int64_t UnpackingReader::read(std::span<std::byte> destination) {
  auto count = static_cast<int64_t>(peeked_.copy(reinterpret_cast<char*>(destination.data()), destination.size()));
  peeked_.erase(0, count);
  for (int64_t more = is_empty_ ? 0 : 1; more > 0 && count < std::ssize(destination); count += more) {
    more = check(
        archive_read_data(archive_.get(), &destination[count], std::min(std::ssize(destination) - count, kMebibyte)));
    activity::pulse();
  }
  return count;
}

std::string_view UnpackingReader::peek(std::size_t bytes) {
  std::string start(std::max(bytes, peeked_.size()), '\0');
  start.resize(read(std::as_writable_bytes(std::span(start))));
  peeked_ = std::move(start);
  return std::string_view(peeked_).substr(0, bytes);
}

std::optional<UnpackingReader::Member> UnpackingReader::next_member() {
  archive_entry* entry = nullptr;
  if (check(archive_read_next_header(archive_.get(), &entry)) == ARCHIVE_EOF) {
    while (stored_.read(buffer_) > 0) activity::pulse();  // A gzip's checksum is at its very end.
    return {};
  }
  const char* name = archive_entry_pathname(entry);
  return Member{name != nullptr ? name : "", archive_entry_size(entry), archive_entry_filetype(entry) == AE_IFREG};
}

int64_t UnpackingReader::check(int64_t status) const {
  if (failure_) std::rethrow_exception(failure_);
  if (status >= 0) return status;
  const char* cause = archive_error_string(archive_.get());
  refuse("{} is cut short or damaged ({}); download or copy it again", name_,
         cause != nullptr ? cause : "no cause is known");
}

}  // namespace lockstep
