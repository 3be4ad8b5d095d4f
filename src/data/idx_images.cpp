#include <fnmatch.h>

#include <algorithm>
#include <array>

#include "data/images_in_memory.h"
#include "data/sources.h"
#include "lockstep/core/error.h"
#include "lockstep/formats/idx.h"

namespace lockstep {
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

  // A file may lie beside its own archive. Any other pair could be two data sets.
  std::ranges::sort(matches);
  for (const Path& match : matches) {
    if (match != matches.front() && match != matches.front().string() + ".gz") {
      refuse("{} and {} both look like the {} {}; move one away", matches.front().string(), match.string(),
             splits.front(), kind);
    }
  }
  return matches.empty() ? Path() : matches.front();
}

/// Empty if the split is optional and has no file at all.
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

}  // namespace

Data load_source(const IdxConfig& config, int64_t memory_limit) {
  return at_place("data.path", [&] {
    // torchvision keeps the files in MNIST/raw.
    const bool in_raw = find_file(config.path, {"train"}, "images").empty() && is_present(config.path / "raw");
    const Path folder = in_raw ? config.path / "raw" : config.path;
    auto train = load_split(folder, {"train"}, /*required=*/true, memory_limit);
    auto eval = load_split(folder, {"t10k", "test"}, /*required=*/false, memory_limit - train.bytes());
    if (!eval.labels.empty() && eval.image_shape != train.image_shape) {
      refuse("the test images in {} are {}, but the training images are {}; they must be alike", config.path.string(),
             to_string(eval.image_shape), to_string(train.image_shape));
    }
    return data_in_memory(std::move(train), std::move(eval), config.pipeline);
  });
}

}  // namespace lockstep
