// Images and labels in MNIST's IDX files.

#include "lockstep/formats/idx.h"

#include <fnmatch.h>

#include <algorithm>
#include <array>

#include "data/image_keys.h"
#include "data/images_in_memory.h"
#include "data/source_keys.h"
#include "lockstep/core/error.h"

namespace lockstep::sources::idx {
namespace {

namespace fs = std::filesystem;

LabelledPixels read_pair(const Path& images_file, const Path& labels_file, int64_t memory_limit) {
  IdxArray images = read_idx(images_file, memory_limit);
  IdxArray labels = read_idx(labels_file, memory_limit);
  const Shape shape = images.shape.rank() == 3 ? images.shape.appended(1) : images.shape;
  if (shape.rank() != 4 || shape.back() > 4) {
    refuse("{} must hold images, [N,H,W] or [N,H,W,C] with at most 4 channels, got {}", images_file.string(),
           to_string(shape));
  }
  if (labels.shape != Shape{shape[0]}) {
    refuse("{} must hold one label for each of the {} images in {}, got {}", labels_file.string(), shape[0],
           images_file.string(), to_string(labels.shape));
  }
  return {{shape[1], shape[2], shape[3]}, std::move(images.values), std::move(labels.values)};
}

/// The file of one split and kind, under any of the names in use: "train-images-idx3-ubyte.gz",
/// "t10k-labels.idx1-ubyte", "emnist-digits-test-images-idx3-ubyte". Empty if there is none.
Path find_file(const Path& folder, const std::vector<std::string>& splits, const std::string& kind) {
  std::vector<Path> matches;
  std::error_code error;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder, error)) {
    const auto is_named = [&](const std::string& split) {
      return std::ranges::any_of(std::array{"", ".gz"}, [&](const char* suffix) {
        const std::string pattern = fmt::format("*{}?{}?idx[0-9]?ubyte{}", split, kind, suffix);
        return fnmatch(pattern.c_str(), entry.path().filename().c_str(), FNM_PERIOD | FNM_CASEFOLD) == 0;
      });
    };
    if (std::ranges::any_of(splits, is_named) && !entry.is_directory()) matches.push_back(entry.path());
  }
  if (error) refuse("cannot read the folder {}: {}; check the path", folder.string(), error.message());

  // A file may lie beside its own .gz. Any other two matches could be different data sets.
  std::ranges::sort(matches);
  for (const Path& match : matches) {
    if (match != matches.front() && match != matches.front().string() + ".gz") {
      refuse("{} and {} both look like the {} {}; move one away", matches.front().string(), match.string(),
             splits.front(), kind);
    }
  }
  return matches.empty() ? Path() : matches.front();
}

/// Loads one split. Empty if the split is optional and has no files.
LabelledPixels load_split(const Path& folder, const std::vector<std::string>& splits, bool required,
                          int64_t memory_limit) {
  const Path images = find_file(folder, splits, "images");
  const Path labels = find_file(folder, splits, "labels");
  if (images.empty() && labels.empty() && !required) return {};
  if (images.empty() || labels.empty()) {
    const Path missing = folder / (splits.front() + (images.empty() ? "-images-idx3-ubyte" : "-labels-idx1-ubyte"));
    refuse("{} is missing, gzipped or not; put it there, or check the path", missing.string());
  }
  return read_pair(images, labels, memory_limit);
}

/// torchvision keeps the files in MNIST/raw.
Path folder_of_files(const Path& path) {
  return find_file(path, {"train"}, "images").empty() && is_present(path / "raw") ? path / "raw" : path;
}

class Idx final : public DataSource {
 public:
  Idx(Keys& keys, const SourceContext& context)
      : path_(read_folder(keys, "the idx files")),
        pipeline_(read_pipeline(keys, context, "pad_crop", /*augment_by_default=*/false)) {}

  Data load(DataIndex /*index*/, const LoadLimits& limits) const override {
    return at_place("data.path", [&] {
      const Path folder = folder_of_files(path_);
      auto train = load_split(folder, {"train"}, /*required=*/true, limits.memory_bytes);
      auto eval = load_split(folder, {"t10k", "test"}, /*required=*/false, limits.memory_bytes - train.bytes());
      if (!eval.labels.empty() && eval.image_shape != train.image_shape) {
        refuse("the test images in {} are {}, but the training images are {}; they must be alike", path_.string(),
               to_string(eval.image_shape), to_string(train.image_shape));
      }
      return data_in_memory(std::move(train), std::move(eval), pipeline_);
    });
  }

 private:
  Path path_;
  ImagePipeline pipeline_;
};

SourceType::Match match(const Path& path) {
  const bool has_files = fs::is_directory(path) && !find_file(path, {"train"}, "images").empty();
  return has_files ? SourceType::Match::kCertain : SourceType::Match::kNo;
}

}  // namespace

SourceType type() {
  return {.name = "idx",
          .holds = "images",
          .kinds = {ModelKind::kImageClassifier},
          .read = SourceType::make<Idx>,
          .match = match,
          .has_both_splits = true};
}

}  // namespace lockstep::sources::idx
