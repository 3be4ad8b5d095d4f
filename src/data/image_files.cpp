// Encoded images, which are read as they are needed.

#include <algorithm>
#include <atomic>
#include <numeric>

#include "data/image_index.h"
#include "data/images.h"
#include "data/labels.h"
#include "data/sources.h"
#include "lockstep/core/activity.h"
#include "lockstep/core/log.h"
#include "lockstep/core/units.h"
#include "lockstep/formats/data_file.h"
#include "lockstep/formats/tfrecord.h"

namespace lockstep {
namespace {

using Format = ImageFilesConfig::Format;
using messages::ImageIndex;

/// One split's index, with the folders or shards that it refers to.
struct Catalogue {
  Format format;
  std::vector<Path> sources;
  ImageIndex index;
  std::shared_ptr<DecodingMemory> memory;
  std::vector<DataFile> shards;  ///< By source. A folder has none.
  /// For a folder, by image: a hash of the file's stamp when it was last read, or 0.
  mutable std::vector<std::atomic<std::uint32_t>> stamps;

  std::string name(int image) const {
    const std::size_t start = image == 0 ? 0 : index.name_end(image - 1);
    return index.names().substr(start, index.name_end(image) - start);
  }

  Path file(int image) const {
    const Path& source = sources[index.source(image)];
    return format == Format::kFolder ? source / name(image) : source;
  }

  std::string describe(int image) const {
    if (format == Format::kFolder) return file(image).string();
    if (format == Format::kTar) return fmt::format("{}: {}", file(image).string(), name(image));
    return fmt::format("{}: the record at byte {}", file(image).string(), index.offset(image));
  }

  /// Empty if it is past the limit. A failure here may be this host's alone, and to skip the sample would make the run
  /// depend on the ranks.
  std::optional<std::string> read_bytes(int image) const {
    if (format == Format::kFolder) return read_photo(image);
    if (index.bytes(image) > kMaxImageFileBytes) return {};
    std::string bytes(index.bytes(image), '\0');
    shards[index.source(image)].read(index.offset(image), std::as_writable_bytes(std::span(bytes)));
    return bytes;
  }

  /// Its label is its folder's, so a photo that has been replaced, or mended, can still be trained on.
  std::optional<std::string> read_photo(int image) const {
    try {
      const File photo = File::open(file(image));
      const File::Stamp stamp = photo.stamp();
      const std::uint32_t hash = crc32_of(fmt::format("{} {}", stamp.bytes, stamp.nanoseconds)) | 1U;
      const std::uint32_t before = stamps[image].exchange(hash);
      if (before != 0 ? before != hash : stamp.bytes != index.bytes(image) && stamp.bytes <= kMaxImageFileBytes) {
        log::unmuted_warning_line(photo.path().string() +
                                  " has changed since it was indexed, and is read as it is now");
      }
      return stamp.bytes > kMaxImageFileBytes ? std::nullopt : std::optional(photo.read_text(0, stamp.bytes));
    } catch (const Error& error) {
      fail("{}; mend the cause and start the same command again", error.what());
    }
  }

  /// The encoded image within what read_bytes() gives.
  std::string unwrap(std::string bytes) const {
    return format == Format::kTfRecord ? std::string(parse_image_example(bytes).encoded.value_or(""))
                                       : std::move(bytes);
  }

  /// Reading every header would take as long as an epoch. The largest files are the likeliest to have the most pixels.
  void expect_the_largest_photos() const {
    constexpr int kLooks = 16;
    std::vector<int> images(index.label_size());
    std::iota(images.begin(), images.end(), 0);
    const auto looks = images.begin() + std::min(kLooks, index.label_size());
    std::ranges::partial_sort(images, looks, std::greater{}, [&](int image) { return index.bytes(image); });
    images.erase(looks, images.end());
    for (int image = 0; image < index.label_size(); image += 1 + index.label_size() / kLooks) images.push_back(image);
    for (const int image : images) {
      try {
        const std::string encoded = unwrap(read_bytes(image).value_or(""));
        memory->expect(std::ssize(encoded), image::measure(std::as_bytes(std::span(encoded))).memory_bytes);
      } catch (const Error&) {
        continue;  // It is reported when its turn comes.
      }
    }
  }

  /// The index is rank 0's, and this host may have its own copy of the files.
  void check_some_files() const {
    constexpr int kChecks = 64;
    for (int image = index.label_size() - 1; image >= 0; image -= 1 + index.label_size() / kChecks) {
      activity::pulse();
      std::error_code error;
      const auto bytes = static_cast<int64_t>(std::filesystem::file_size(file(image), error));
      if (!error && (format == Format::kFolder || bytes >= index.offset(image) + index.bytes(image))) continue;
      refuse("{} is in the first rank's index, but here it is {}; copy the same files to every host",
             file(image).string(), error ? "out of reach: " + error.message() : "shorter");
    }
  }
};

class IndexedImages final : public ImageDataset {
 public:
  /// Takes the images whose mark is `wanted`.
  IndexedImages(std::shared_ptr<const Catalogue> catalogue, const std::vector<bool>& marks, bool wanted,
                const ImagePipeline& pipeline)
      : ImageDataset(pipeline), catalogue_(std::move(catalogue)) {
    for (int image = 0; image < std::ssize(marks); ++image) {
      if (marks[image] == wanted) images_.push_back(image);
    }
  }

  int64_t size() const override { return std::ssize(images_); }
  std::int32_t label(int64_t sample) const override { return catalogue_->index.label(images_[sample]); }

 private:
  void render(int64_t sample, const ChooseView& choose_view, std::span<std::byte> input) const override {
    const int image = images_[sample];
    std::optional<std::string> bytes = catalogue_->read_bytes(image);
    try {
      if (!bytes) refuse("it is larger than the limit of {}", format_bytes(kMaxImageFileBytes));
      render_file(catalogue_->unwrap(std::move(*bytes)), *catalogue_->memory, choose_view, input);
    } catch (const Error& error) {
      throw DamagedSample(fmt::format("{}: {}", catalogue_->describe(image), error.what()));
    }
  }

  std::shared_ptr<const Catalogue> catalogue_;
  std::vector<int> images_;
};

class ListedImages final : public ImageDataset {
 public:
  ListedImages(std::vector<Path> files, const ImagePipeline& pipeline)
      : ImageDataset(pipeline), files_(std::move(files)) {}

  int64_t size() const override { return std::ssize(files_); }

 private:
  void render(int64_t index, const ChooseView& choose_view, std::span<std::byte> input) const override {
    try {
      const std::string bytes = read_small_file(files_[index], kMaxImageFileBytes);
      at_place(files_[index].string(), [&] { render_file(bytes, memory_, choose_view, input); });
    } catch (const Error& error) {
      throw DamagedSample(error.what());
    }
  }

  std::vector<Path> files_;
  mutable DecodingMemory memory_;
};

std::shared_ptr<Catalogue> open_catalogue(Format format, const std::vector<Path>& sources, std::string serialised,
                                          Data& data) {
  auto catalogue = std::make_shared<Catalogue>(Catalogue{format, sources, {}, data.decoding_memory});
  ImageIndex& index = catalogue->index;
  if (!index.ParseFromString(serialised)) fail("the index of {} did not arrive whole", sources.front().string());
  if (std::ranges::max(index.source()) >= sources.size()) {
    refuse("{} and the like are fewer here than on the first host; copy the same files to every host",
           sources.front().string());
  }
  catalogue->check_some_files();
  if (format == Format::kFolder) {
    catalogue->stamps = std::vector<std::atomic<std::uint32_t>>(index.label_size());
  } else {
    for (const Path& shard : sources) catalogue->shards.emplace_back(File::open(shard));
  }
  catalogue->expect_the_largest_photos();
  data.damaged.insert(data.damaged.end(), index.damaged().begin(), index.damaged().end());
  // They are named by whole paths, and data that has only moved must keep its digest.
  index.clear_damaged();
  const bool counts_from_zero = index.counts_from_zero();  // It shows in data.first_label.
  index.clear_counts_from_zero();
  serialised = index.SerializeAsString();
  index.set_counts_from_zero(counts_from_zero);
  data.digest.add(std::as_bytes(std::span(serialised)));
  constexpr int64_t kBytesPerImage = 64;  // Its numbers, in arrays that have grown by doubling.
  data.memory_bytes += std::ssize(index.names()) + kBytesPerImage * index.label_size();
  return catalogue;
}

}  // namespace

Data load_source(const ImageFilesConfig& config, DataIndex index) {
  Data data{.reads_files = true, .workers = config.workers, .decoding_memory = std::make_shared<DecodingMemory>()};
  const ImagePipeline pipeline = complete_pipeline(config.pipeline, {224, 224, 3}, /*usual_crop_fraction=*/0.875, data);
  require_grey_or_rgb(data.layout.input.shape.back());
  // ImageNet's, which suit any photos well enough.
  const bool grey = data.layout.input.shape.back() == 1;
  data.pixel_mean = grey ? std::vector{0.459} : std::vector{0.485, 0.456, 0.406};
  data.pixel_deviation = grey ? std::vector{0.226} : std::vector{0.229, 0.224, 0.225};

  const auto train = open_catalogue(config.format, config.train, std::move(index.train), data);
  const auto own_eval =
      index.eval.empty() ? nullptr : open_catalogue(config.format, config.eval, std::move(index.eval), data);
  settle_labels(config, train->index, own_eval ? &own_eval->index : nullptr, data);

  const std::vector<bool> held = hold_out(train->index, config.eval_fraction);
  data.train = std::make_unique<IndexedImages>(train, held, false, pipeline);
  if (!config.eval.empty()) {
    const auto& eval = own_eval ? own_eval : train;
    data.eval = std::make_unique<IndexedImages>(eval, std::vector(eval->index.label_size(), true), true, pipeline);
  } else if (std::ranges::count(held, true) > 0) {
    data.eval = std::make_unique<IndexedImages>(train, held, true, pipeline);
  } else if (config.eval_fraction > 0) {
    log::warn("no class has two images, so none is held out for evaluation");
  }
  const int64_t images = data.train->size() + (data.eval ? data.eval->size() : 0);
  data.max_damaged = config.max_damaged.value_or(std::max(std::min<int64_t>(10, images / 2), images / 100));
  return data;
}

Data load_listed_images(std::vector<Path> files, const Preprocessing& preprocessing) {
  Data data;
  const ImagePipeline pipeline = complete_pipeline({preprocessing}, {224, 224, 3}, /*usual_crop_fraction=*/1, data);
  require_grey_or_rgb(data.layout.input.shape.back());
  data.eval = std::make_unique<ListedImages>(std::move(files), pipeline);
  return data;
}

}  // namespace lockstep
