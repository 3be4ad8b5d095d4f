#include "lockstep/formats/tar.h"

#include <archive.h>
#include <archive_entry.h>

#include <memory>

#include "lockstep/core/activity.h"
#include "lockstep/core/error.h"

namespace lockstep {

void for_each_tar_member(const File& file, const std::function<void(const TarMember&)>& visit) {
  constexpr int64_t kBlockBytes = 512;
  const std::string name = file.path().string();
  const int64_t size = file.size();
  const std::unique_ptr<archive, int (*)(archive*)> reader(archive_read_new(), archive_read_free);
  const auto check = [&](int status) {
    if (status >= ARCHIVE_WARN) return status;  // A warning is about the character set of a name, or the like.
    const char* cause = archive_error_string(reader.get());
    refuse("{} is damaged, cut short or not a plain tar file ({}); unpack it if it is compressed, or copy it again",
           name, cause != nullptr ? cause : "no cause is known");
  };
  archive_read_support_format_tar(reader.get());
  check(archive_read_open_filename(reader.get(), name.c_str(), 8 * kBlockBytes));

  int64_t end = 0;
  for (archive_entry* entry = nullptr; check(archive_read_next_header(reader.get(), &entry)) != ARCHIVE_EOF;) {
    activity::pulse();
    const char* path = archive_entry_pathname(entry);
    const TarMember member{path != nullptr ? path : "", archive_filter_bytes(reader.get(), 0),
                           archive_entry_size(entry)};
    if (archive_entry_sparse_count(entry) > 0 || archive_entry_hardlink(entry) != nullptr) {
      refuse("{} holds {} as a link or a sparse file; pack it again with `tar --hard-dereference`", name, member.name);
    }
    if (member.bytes < 0 || member.bytes > size - member.offset) {
      refuse("{} is cut short within {}; download or copy it again", name, member.name);
    }
    end = member.offset + round_up(member.bytes, kBlockBytes);
    if (archive_entry_filetype(entry) == AE_IFREG) visit(member);
  }
  // libarchive is content with an archive that stops between two members.
  if (size - end < kBlockBytes) refuse("{} is cut short: it has no end mark; download or copy it again", name);
}

}  // namespace lockstep
