#include <fnmatch.h>

#include <algorithm>
#include <cmath>
#include <cstring>

#include "data/sources.h"
#include "lockstep/core/error.h"
#include "lockstep/formats/idx.h"

namespace lockstep {
namespace {

namespace fs = std::filesystem;

class IdxImages final : public Dataset {
 public:
  IdxImages(const Path& images_file, const Path& labels_file, int64_t memory_limit)
      : images_(read_idx(images_file, memory_limit)), labels_(read_idx(labels_file, memory_limit)) {
    if (images_.shape.rank() == 3) images_.shape = images_.shape.appended(1);
    if (images_.shape.rank() != 4 || images_.shape.back() > 4) {
      refuse("{} must hold images, [N,H,W] or [N,H,W,C] with at most 4 channels, got {}", images_file.string(),
             to_string(images_.shape));
    }
    if (labels_.shape != Shape{images_.shape[0]}) {
      refuse("{} must hold one label for each of the {} images in {}, got {}", labels_file.string(), images_.shape[0],
             images_file.string(), to_string(labels_.shape));
    }
  }

  int64_t size() const override { return images_.shape[0]; }

  void read(int64_t index, std::span<std::byte> input, std::span<std::int32_t> labels) const override {
    std::memcpy(input.data(), &images_.values[index * input.size()], input.size());
    labels[0] = labels_.values[index];
  }

  Shape image_shape() const { return {images_.shape[1], images_.shape[2], images_.shape[3]}; }
  int64_t classes() const { return std::ranges::max(labels_.values) + 1; }
  int64_t memory_bytes() const { return images_.shape.elements() + size(); }

  void add_to(Digest& digest) const {
    for (const IdxArray* array : {&images_, &labels_}) digest.add(std::as_bytes(std::span(array->values)));
  }

  /// To four decimals, so that they read well in a config.
  void measure_pixels(std::vector<double>& means, std::vector<double>& deviations) const {
    const auto rounded = [](double value) { return std::round(value / 255 * 1e4) / 1e4; };
    const int64_t channels = images_.shape.back();
    const auto count = static_cast<double>(images_.shape.rows());
    for (int64_t channel = 0; channel < channels; ++channel) {
      int64_t sum = 0;
      int64_t squares = 0;
      for (int64_t at = channel; at < std::ssize(images_.values); at += channels) {
        const int64_t pixel = images_.values[at];
        sum += pixel;
        squares += pixel * pixel;
      }
      const double mean = static_cast<double>(sum) / count;
      means.push_back(rounded(mean));
      deviations.push_back(rounded(std::sqrt(std::max(1.0, static_cast<double>(squares) / count - mean * mean))));
    }
  }

 private:
  IdxArray images_;
  IdxArray labels_;
};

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

/// Null if the split is optional and has no file at all.
std::unique_ptr<IdxImages> load_split(const Path& folder, const std::vector<std::string>& splits, bool required,
                                      int64_t memory_limit) {
  const Path images = find_file(folder, splits, "images");
  const Path labels = find_file(folder, splits, "labels");
  if (images.empty() && labels.empty() && !required) return nullptr;
  if (images.empty() || labels.empty()) {
    const Path missing = folder / (splits.front() + (images.empty() ? "-images-idx3-ubyte" : "-labels-idx1-ubyte"));
    refuse("{} is missing, gzipped or not; put it there, or check the path", missing.string());
  }
  return std::make_unique<IdxImages>(images, labels, memory_limit);
}

}  // namespace

Data load_source(const IdxConfig& config, int64_t memory_limit) {
  return at_place("data.path", [&] {
    auto train = load_split(config.path, {"train"}, /*required=*/true, memory_limit);
    auto eval = load_split(config.path, {"t10k", "test"}, /*required=*/false, memory_limit - train->memory_bytes());
    if (eval && eval->image_shape() != train->image_shape()) {
      refuse("the test images in {} are {}, but the training images are {}; they must be alike", config.path.string(),
             to_string(eval->image_shape()), to_string(train->image_shape()));
    }
    Data data{.layout = {{DType::kU8, train->image_shape()}, {}},
              .classes = std::max({int64_t{2}, train->classes(), eval ? eval->classes() : 0}),
              .memory_bytes = train->memory_bytes() + (eval ? eval->memory_bytes() : 0)};
    train->measure_pixels(data.pixel_mean, data.pixel_deviation);
    train->add_to(data.digest);
    if (eval) eval->add_to(data.digest);
    data.train = std::move(train);
    data.eval = std::move(eval);
    return data;
  });
}

}  // namespace lockstep
