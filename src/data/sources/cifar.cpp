// CIFAR-10 and CIFAR-100 as they are downloaded: the binary or the Python edition, packed or not.

#include "lockstep/formats/cifar.h"

#include <array>

#include "data/image_keys.h"
#include "data/images_in_memory.h"
#include "data/source_keys.h"
#include "lockstep/core/log.h"
#include "lockstep/core/units.h"
#include "lockstep/formats/unpacking_reader.h"

namespace lockstep::sources::cifar {
namespace {

struct CifarLayout {
  int classes = 0;
  CifarEdition edition = CifarEdition::kBinary;
  std::string archive;
  std::string folder;  ///< The folder that the archive unpacks to.
  std::vector<std::string> train;
  std::string test;
  std::string names;
};

std::vector<CifarLayout> cifar_layouts() {
  using enum CifarEdition;
  const auto batches = [](const char* suffix) {
    std::vector<std::string> names;
    for (int batch = 1; batch <= 5; ++batch) names.push_back(fmt::format("data_batch_{}{}", batch, suffix));
    return names;
  };
  return {
      {10, kBinary, "cifar-10-binary.tar.gz", "cifar-10-batches-bin", batches(".bin"), "test_batch.bin",
       "batches.meta.txt"},
      {10, kPython, "cifar-10-python.tar.gz", "cifar-10-batches-py", batches(""), "test_batch", "batches.meta"},
      {100, kBinary, "cifar-100-binary.tar.gz", "cifar-100-binary", {"train.bin"}, "test.bin", "fine_label_names.txt"},
      {100, kPython, "cifar-100-python.tar.gz", "cifar-100-python", {"train"}, "test", "meta"}};
}

bool is_cifar_file(const std::string& name) {
  return std::ranges::any_of(cifar_layouts(), [&](const CifarLayout& layout) {
    return std::ranges::count(layout.train, name) > 0 || name == layout.test || name == layout.names;
  });
}

/// The files of a folder or an archive, by name. Those of an archive are in memory until they are taken.
class CifarFiles {
 public:
  CifarFiles(Path place, int64_t memory_limit) : place_(std::move(place)), memory_limit_(memory_limit) {
    if (is_folder_) return;
    UnpackingReader archive(place_, UnpackingReader::Contents::kTar);
    while (const std::optional<UnpackingReader::Member> member = archive.next_member()) {
      const std::string name = Path(member->name).filename();
      if (!member->is_file || !is_cifar_file(name)) continue;
      reserve(member->bytes);
      if (packed_.contains(name))
        refuse("{} has two files called {}; unpack it, and name the folder of one", place_.string(), name);
      std::string& content = packed_[name] = std::string(member->bytes, '\0');
      archive.read(std::as_writable_bytes(std::span(content)));
    }
  }

  bool has(const std::string& name) const { return is_folder_ ? is_file(place_ / name) : packed_.contains(name); }
  bool follow(const CifarLayout& layout) const {
    return std::ranges::any_of(layout.train, [&](const std::string& name) { return has(name); });
  }

  /// Calls use(content), and adds the file's name to any refusal from it.
  void take(const std::string& name, const std::function<void(std::string_view)>& use) {
    if (is_folder_) reserve(File::open(place_ / name).size());
    const std::string content =
        is_folder_ ? read_small_file(place_ / name, std::numeric_limits<int64_t>::max()) : std::move(packed_.at(name));
    try {
      use(content);
    } catch (const Error& error) {
      refuse("{}: {}; download it again", (place_ / name).string(), error.what());
    }
  }

 private:
  static bool is_file(const Path& path) {
    std::error_code missing;
    return std::filesystem::is_regular_file(path, missing);
  }

  /// Budgets twice a file's size, since its bytes and its images are in memory together.
  void reserve(int64_t bytes) {
    if (bytes <= memory_limit_ / 2 - bytes_) {
      bytes_ += bytes;
      return;
    }
    refuse("the images in {} are too large for the {} of memory that is free", place_.string(),
           format_bytes(memory_limit_));
  }

  Path place_;
  bool is_folder_ = !is_file(place_);
  int64_t memory_limit_;
  int64_t bytes_ = 0;
  std::map<std::string, std::string> packed_;
};

/// Finds the data set: the path itself, or a folder or else an archive within it. The binary and Python editions have
/// the same images, so either will do.
Path find_cifar(const Path& path) {
  if (std::error_code missing; std::filesystem::is_regular_file(path, missing)) return path;
  std::map<int, Path> by_classes;
  for (const CifarLayout& layout : cifar_layouts()) {
    for (const Path& folder : {path, path / layout.folder}) {
      if (CifarFiles(folder, 0).follow(layout)) by_classes.emplace(layout.classes, folder);
    }
  }
  const bool is_unpacked = !by_classes.empty();
  for (const CifarLayout& layout : cifar_layouts()) {
    if (!is_unpacked && is_present(path / layout.archive)) by_classes.emplace(layout.classes, path / layout.archive);
  }
  if (by_classes.size() > 1) {
    refuse("{} and {} hold two data sets; name a folder or an archive that has one", by_classes[10].string(),
           by_classes[100].string());
  }
  return by_classes.empty() ? path : by_classes.begin()->second;
}

LabelledPixels load_batches(CifarFiles& files, const CifarLayout& layout, const std::vector<std::string>& names) {
  CifarImages images;
  for (const std::string& name : names) {
    if (files.has(name))
      files.take(name, [&](std::string_view batch) { add_cifar_batch(batch, layout.edition, layout.classes, images); });
  }
  return {{kCifarSide, kCifarSide, 3}, std::move(images.pixels), std::move(images.labels)};
}

Data load_cifar(const Path& path, const ImagePipeline& pipeline, int64_t memory_limit) {
  const Path place = find_cifar(path);
  CifarFiles files(place, memory_limit);
  const std::vector<CifarLayout> layouts = cifar_layouts();
  const auto layout = std::ranges::find_if(layouts, [&](const CifarLayout& each) { return files.follow(each); });
  if (layout == layouts.end()) {
    refuse("{} has none of CIFAR's files, such as data_batch_1, train.bin or cifar-10-python.tar.gz; check the path",
           place.string());
  }
  const int64_t batches =
      std::ranges::count_if(layout->train, [&](const std::string& name) { return files.has(name); });
  if (batches < std::ssize(layout->train)) {
    log::warn("{} has only {} of CIFAR-10's {} training batches", place.string(), batches, layout->train.size());
  }
  LabelledPixels train = load_batches(files, *layout, layout->train);
  Data data = data_in_memory(std::move(train), load_batches(files, *layout, {layout->test}), pipeline);
  data.classes = layout->classes;
  if (files.has(layout->names)) {
    files.take(layout->names, [&](std::string_view names) {
      data.images.class_names = read_cifar_names(names, layout->edition, layout->classes);
    });
  }
  return data;
}

class Cifar final : public DataSource {
 public:
  Cifar(Keys& keys, const SourceContext& context)
      : path_(read_folder(keys, "CIFAR's files, or its archive")),
        pipeline_(read_pipeline(keys, context, "pad_crop", /*augment_by_default=*/true)) {}

  Data load(DataIndex /*index*/, const LoadLimits& limits) const override {
    return at_place("data.path", [&] { return load_cifar(path_, pipeline_, limits.memory_bytes); });
  }

 private:
  Path path_;
  ImagePipeline pipeline_;
};

SourceType::Match match(const Path& path) {
  const Path place = find_cifar(path);
  const bool is_cifar = std::ranges::any_of(cifar_layouts(), [&](const CifarLayout& layout) {
    return place.filename() == layout.archive ||
           (std::filesystem::is_regular_file(place / layout.train.front()) && is_present(place / layout.names));
  });
  return is_cifar ? SourceType::Match::kCertain : SourceType::Match::kNo;
}

}  // namespace

SourceType type() {
  return {.name = "cifar",
          .holds = "images",
          .kinds = {ModelKind::kImageClassifier},
          .read = SourceType::make<Cifar>,
          .match = match,
          .has_both_splits = true};
}

}  // namespace lockstep::sources::cifar
