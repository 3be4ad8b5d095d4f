#include "lockstep/formats/cifar.h"

#include "lockstep/core/error.h"
#include "lockstep/core/units.h"
#include "lockstep/formats/file.h"

namespace lockstep {

CifarImages read_cifar(const std::vector<std::filesystem::path>& paths, int classes, int64_t memory_limit) {
  // A record is a label, after a coarse one in CIFAR-100, and then a plane of each colour.
  constexpr int64_t kPlane = kCifarSide * kCifarSide;
  const int64_t label_bytes = classes == 100 ? 2 : 1;
  std::vector<std::uint8_t> record(label_bytes + 3 * kPlane);

  std::vector<File> files;
  int64_t total_bytes = 0;
  for (const std::filesystem::path& path : paths) {
    const int64_t bytes = files.emplace_back(File::open(path)).size();
    if (bytes == 0 || bytes % std::ssize(record) != 0) {
      refuse("{} is cut short or is not CIFAR-{}: its {} bytes are not whole records of {}; download it again",
             path.string(), classes, format_count(bytes), format_count(std::ssize(record)));
    }
    if ((total_bytes += bytes) > memory_limit) {
      refuse("with {} the images are larger than the {} of memory that is free", path.string(),
             format_bytes(memory_limit));
    }
  }

  CifarImages images;
  images.pixels.reserve(total_bytes);
  for (const File& file : files) {
    for (int64_t offset = 0, end = file.size(); offset < end; offset += std::ssize(record)) {
      file.read(offset, std::as_writable_bytes(std::span(record)));
      const int label = images.labels.emplace_back(record[label_bytes - 1]);
      if (label >= classes) {
        refuse("{} is damaged or is not CIFAR-{}: it has the label {} at byte {}; download it again",
               file.path().string(), classes, label, offset);
      }
      const std::size_t start = images.pixels.size();
      images.pixels.resize(start + 3 * kPlane);
      for (int64_t at = 0; at < 3 * kPlane; ++at) {
        images.pixels[start + at % kPlane * 3 + at / kPlane] = record[label_bytes + at];
      }
    }
  }
  return images;
}

}  // namespace lockstep
