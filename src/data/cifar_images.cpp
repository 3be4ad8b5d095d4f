#include <iterator>
#include <sstream>

#include "data/images_in_memory.h"
#include "data/sources.h"
#include "lockstep/core/log.h"
#include "lockstep/formats/cifar.h"
#include "lockstep/formats/file.h"

namespace lockstep {
namespace {

struct CifarFiles {
  int classes = 0;
  std::vector<Path> train;
  Path test;
  Path names;
};

/// In the folder itself, or in the one that the archive unpacks to.
CifarFiles find_files(const Path& path) {
  constexpr int kBatches = 5;
  std::vector<CifarFiles> found;
  for (const Path& folder : {path, path / "cifar-10-batches-bin", path / "cifar-100-binary"}) {
    CifarFiles ten{10, {}, folder / "test_batch.bin", folder / "batches.meta.txt"};
    for (int batch = 1; batch <= kBatches; ++batch)
      ten.train.push_back(folder / fmt::format("data_batch_{}.bin", batch));
    std::erase_if(ten.train, std::not_fn(is_present));
    if (!ten.train.empty()) found.push_back(ten);
    if (is_present(folder / "train.bin")) {
      found.push_back({100, {folder / "train.bin"}, folder / "test.bin", folder / "fine_label_names.txt"});
    }
  }
  if (found.empty()) {
    refuse("{} has neither data_batch_1.bin nor train.bin; unpack CIFAR's binary version there, not its Python version",
           path.string());
  }
  if (found.size() > 1) {
    refuse("{} and {} belong to two data sets; name a folder that has one", found[0].train[0].string(),
           found[1].train[0].string());
  }
  if (found[0].classes == 10 && found[0].train.size() < kBatches) {
    log::warn("{} has only {} of CIFAR-10's {} training batches", path.string(), found[0].train.size(), kBatches);
  }
  return found[0];
}

std::vector<std::string> read_names(const CifarFiles& files) {
  if (!is_present(files.names)) return {};
  std::istringstream text(read_small_file(files.names, kMebibyte));
  if (text.view().starts_with("\xEF\xBB\xBF")) text.ignore(3);
  const std::vector<std::string> names{std::istream_iterator<std::string>(text), {}};
  if (std::ssize(names) != files.classes || text.view().find('\0') != std::string_view::npos) {
    refuse("{} must hold {} words in UTF-8, one for each class; mend it or remove it", files.names.string(),
           files.classes);
  }
  return names;
}

LabelledPixels load_batches(const std::vector<Path>& paths, int classes, int64_t memory_limit) {
  CifarImages images = read_cifar(paths, classes, memory_limit);
  return {{kCifarSide, kCifarSide, 3}, std::move(images.pixels), std::move(images.labels)};
}

}  // namespace

Data load_source(const CifarConfig& config, int64_t memory_limit) {
  return at_place("data.path", [&] {
    const CifarFiles files = find_files(config.path);
    LabelledPixels train = load_batches(files.train, files.classes, memory_limit);
    LabelledPixels test;
    if (is_present(files.test)) test = load_batches({files.test}, files.classes, memory_limit - train.bytes());
    Data data = data_in_memory(std::move(train), std::move(test), config.pipeline);
    data.classes = files.classes;
    data.class_names = read_names(files);
    return data;
  });
}

}  // namespace lockstep
