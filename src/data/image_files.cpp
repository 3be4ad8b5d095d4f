// Encoded images, which are read as they are needed.

#include "data/image_files.h"

#include <algorithm>
#include <numeric>

#include "data/image_copies.h"
#include "data/image_keys.h"
#include "data/image_survey.h"
#include "data/images.h"
#include "data/labels.h"
#include "data/mixture.h"
#include "data/source_keys.h"
#include "data/splits.h"
#include "lockstep/core/log.h"
#include "lockstep/core/units.h"

namespace lockstep {
namespace {

using messages::ImageIndex;

constexpr int64_t kUsualImageSide = 224;

class IndexedImages final : public ImageDataset {
 public:
  /// Takes the images for which `is_wanted` holds.
  IndexedImages(std::shared_ptr<const ImageCatalogue> catalogue, const std::function<bool(int)>& is_wanted,
                const ImagePipeline& pipeline, std::shared_ptr<DecodingMemory> memory)
      : ImageDataset(pipeline), catalogue_(std::move(catalogue)), memory_(std::move(memory)) {
    for (int image = 0; image < catalogue_->size(); ++image) {
      if (is_wanted(image)) images_.push_back(image);
    }
  }

  int64_t size() const override { return std::ssize(images_); }
  std::int32_t label(int64_t sample) const override { return catalogue_->index().label(images_[sample]); }
  std::vector<std::int32_t> labels(int64_t sample) const override { return catalogue_->labels(images_[sample]); }
  std::string name(int64_t sample) const override { return catalogue_->describe(images_[sample]); }

 private:
  void render(int64_t sample, const ChooseView& choose_view, std::span<std::byte> input) const override {
    const int image = images_[sample];
    std::optional<std::string> bytes = catalogue_->read_bytes(image);
    try {
      if (!bytes) refuse("it is larger than the limit of {}", format_bytes(kMaxImageFileBytes));
      render_file(catalogue_->unwrap(std::move(*bytes)), *memory_, choose_view, input);
    } catch (const Error& error) {
      throw DamagedSample(fmt::format("{}: {}", catalogue_->describe(image), error.what()));
    }
  }

  std::shared_ptr<const ImageCatalogue> catalogue_;
  std::shared_ptr<DecodingMemory> memory_;
  std::vector<int> images_;
};

class ListedImages final : public ImageDataset {
 public:
  ListedImages(std::vector<Path> files, const ImagePipeline& pipeline)
      : ImageDataset(pipeline), files_(std::move(files)), has_white_level_(pipeline.preprocessing.white_level) {}

  int64_t size() const override { return std::ssize(files_); }

 private:
  void render(int64_t index, const ChooseView& choose_view, std::span<std::byte> input) const override {
    try {
      const std::string bytes = read_small_file(files_[index], kMaxImageFileBytes);
      // If no white level is set, each 16-bit file uses its own, so that its result does not depend on other files.
      const auto with_own_level = [&](image::Size size) {
        image::View view = choose_view(size);
        const auto file = std::as_bytes(std::span(bytes));
        if (!has_white_level_ && image::measure(file).has_16_bits) view.white_level = image::white_level(file);
        return view;
      };
      at_place(files_[index].string(), [&] { render_file(bytes, memory_, with_own_level, input); });
    } catch (const Error& error) {
      throw DamagedSample(error.what());
    }
  }

  std::vector<Path> files_;
  bool has_white_level_;
  mutable DecodingMemory memory_;
};

/// Registers the largest files with `memory`, since they are the likeliest to have the most pixels.
void expect_the_largest_photos(const ImageCatalogue& catalogue, DecodingMemory& memory) {
  constexpr int kLooks = 16;
  std::vector<int> images(catalogue.size());
  std::iota(images.begin(), images.end(), 0);
  const auto looks = images.begin() + std::min(kLooks, catalogue.size());
  std::ranges::partial_sort(images, looks, std::greater{}, [&](int image) { return catalogue.index().bytes(image); });
  for (const int image : std::span(images.begin(), looks)) {
    survey_images(
        1, [&](int64_t /*the one*/) { return catalogue.read_encoded(image); }, /*finds_white_level=*/false, memory);
  }
}

std::vector<Path> sources_in_use(const std::vector<Path>& stated, const ImageIndex& index) {
  std::vector<Path> sources;
  for (std::uint32_t source = 0; source < stated.size(); ++source) {
    if (!std::ranges::binary_search(index.unused_sources(), source)) sources.push_back(stated[source]);
  }
  return sources;
}

/// For each source that an index has in use, the number of the group that names it.
std::vector<std::size_t> groups_of_sources(const std::vector<FileGroup>& groups, const ImageIndex& index = {}) {
  std::vector<std::size_t> group_of;
  std::uint32_t source = 0;
  for (std::size_t group = 0; group < groups.size(); ++group) {
    for (const std::uint32_t end = source + groups[group].paths.size(); source < end; ++source) {
      if (!std::ranges::binary_search(index.unused_sources(), source)) group_of.push_back(group);
    }
  }
  return group_of;
}

/// Frees the text, which is large for millions of images.
ImageIndex parse_index(std::string&& serialised) {
  ImageIndex index;
  if (!index.ParseFromString(std::exchange(serialised, {}))) fail("the index of the images did not arrive whole");
  return index;
}

std::shared_ptr<ImageCatalogue> open_catalogue(const ImageFilesConfig& config, const std::vector<Path>& stated,
                                               ImageIndex index, Data& data) {
  std::vector<Path> sources = sources_in_use(stated, index);
  index.clear_unused_sources();
  data.damaged.insert(data.damaged.end(), index.damaged().begin(), index.damaged().end());
  // The damaged files are listed by absolute path, and moving the data must not change its digest.
  index.clear_damaged();
  const bool counts_from_zero = index.counts_from_zero();  // Not hashed: data.first_label already reflects it.
  index.clear_counts_from_zero();
  const std::string serialised = index.SerializeAsString();
  index.set_counts_from_zero(counts_from_zero);
  data.digest.add(std::as_bytes(std::span(serialised)));
  constexpr int64_t kBytesPerImage = 64;  // An image's index entries, in arrays grown by doubling.
  data.memory_bytes += std::ssize(index.names()) + kBytesPerImage * index.label_size();
  auto catalogue = std::make_shared<ImageCatalogue>(config, std::move(sources), std::move(index));
  expect_the_largest_photos(*catalogue, *data.decoding_memory);
  return catalogue;
}

void take_white_level(const ImageSurvey& survey, Preprocessing& preprocessing) {
  if (!survey.white_level) return;
  if (!preprocessing.white_level) {
    preprocessing.white_level = survey.white_level;
    log::info("in images of 16 bits, {} counts as white; data.white_level changes that", *survey.white_level);
  } else if (*preprocessing.white_level <= *survey.white_level / 2) {
    log::warn("the images have samples of up to {}, and all above data.white_level ({}) are clipped to white",
              *survey.white_level, *preprocessing.white_level);
  }
}

/// Fills in the pipeline's unset options from a survey of the training images.
ImagePipeline fit_pipeline(const ImageFilesConfig& config, const ImageSurvey& survey, Data& data) {
  ImagePipeline pipeline = config.pipeline;
  take_white_level(survey, pipeline.preprocessing);
  if (const std::optional<int64_t> level = pipeline.preprocessing.white_level) {
    for (const char* key : {"model.white_level", "data.white_level"}) data.completions.push_back({key, *level});
  }
  const bool keeps_size = config.keeps_small_sizes && pipeline.preprocessing.size.empty();
  const std::optional<image::Size> own = keeps_size ? survey.common_size(kUsualImageSide - 1) : std::nullopt;
  const image::Size size = own.value_or(image::Size{kUsualImageSide, kUsualImageSide});
  return complete_pipeline(pipeline, {size.height, size.width, 3}, /*usual_crop_fraction=*/own ? 1 : 0.875, data);
}

}  // namespace

ImageFileSource::ImageFileSource(Keys& keys, const SourceContext& context, ImageFilesConfig::Format format,
                                 const char* what_to_name) {
  const ImageClassifier& model = *context.model.as<ImageClassifier>();
  files_ = SplitFiles(keys, {what_to_name});
  config_ = {.format = format,
             .eval_fraction = read_eval_fraction(keys, 0.1),
             .pipeline = read_pipeline(keys, context, "random_resized_crop", /*augment_by_default=*/true),
             .class_names = model.class_names,
             .classes = model.classes,
             .workers = keys.optional_integer(Key("workers", "The threads that decode images, for each rank",
                                                  "a rank's threads with CUDA; an eighth of them on a CPU")
                                                  .with(Effect::kCourse),
                                              {.max = 1024}),
             .max_damaged = keys.optional_integer(
                 Key("max_damaged", "How many [damaged files](images.md#damaged-files) a launch may skip",
                     "1% of the images, but at least 10, or half of fewer than 20")
                     .with(Effect::kCourse),
                 {.min = 0}),
             .index_cache = keys.path(
                 Key("index_cache", "A folder in which to keep [the index](images.md#the-index)").with(Effect::kNone)),
             .keeps_small_sizes = model.is_for_small_images(),
             .multi_label = model.multi_label};
  if (const auto level =
          keys.optional_integer({"white_level", "The value of a 16-bit sample that counts as white",
                                 "the model's; else [from the training images](images.md#16-bit-images)"},
                                {.max = 65535}))
    config_.pipeline.preprocessing.white_level = level;
}

bool ImageFileSource::can_evaluate_alone() const {
  return !files_.eval.empty() && !std::ranges::all_of(paths_of(files_.train), is_present);
}

SplitFiles ImageFileSource::files_for(const DataIndex& index) const {
  SplitFiles files = files_;
  if (index.skips_training) files.train = {{.paths = paths_of(files.eval)}};
  return files.with_patterns_expanded();
}

ImageFilesConfig ImageFileSource::config_for(const SplitFiles& files) const {
  ImageFilesConfig config = config_;
  config.train = paths_of(files.train);
  config.eval = paths_of(files.eval);
  return config;
}

void ImageFileSource::search(DataIndex& index) const {
  ImageFilesConfig config = config_for(files_for(index));
  const std::vector<bool> kept = kept_for_training(config.train, config.eval);
  ImageIndex unused;
  for (std::uint32_t source = 0; source < kept.size(); ++source) {
    if (!kept[source]) unused.add_unused_sources(source);
  }
  const std::vector<Path> sources = sources_in_use(config.train, unused);
  ImageCatalogue train(config, sources,
                       at_place("data.train", [&] { return make_image_index(config, sources, config.eval); }));
  train.index().MergeFrom(unused);
  if (config.eval == config.train) {
    index.evaluated_copies = train.size();
  } else if (!config.eval.empty()) {
    config.multi_label |= !train.index().labels_end().empty();
    const ImageCatalogue eval(config, config.eval,
                              at_place("data.eval", [&] { return make_image_index(config, config.eval); }));
    index.eval = eval.index().SerializeAsString();
    index.evaluated_copies = count_copies(train, eval);
  } else if (config.eval_fraction > 0) {
    mark_copies(train);
  }
  index.train = train.index().SerializeAsString();
}

Data ImageFileSource::load(DataIndex index, const LoadLimits& /*limits*/) const {
  const SplitFiles files = files_for(index);
  const ImageFilesConfig config = config_for(files);
  Data data{.skips_training = index.skips_training,
            .reads_files = true,
            .workers = config.workers,
            .decoding_memory = std::make_shared<DecodingMemory>()};
  ImageIndex of_train = parse_index(std::move(index.train));
  const std::vector<std::size_t> train_groups = groups_of_sources(files.train, of_train);
  const auto train = open_catalogue(config, config.train, std::move(of_train), data);
  const auto own_eval =
      index.eval.empty() ? nullptr : open_catalogue(config, config.eval, parse_index(std::move(index.eval)), data);
  settle_labels(config, train->index(), own_eval ? &own_eval->index() : nullptr, data);

  const ImageSurvey survey = survey_images(
      train->size(), [&](int64_t image) { return train->read_encoded(static_cast<int>(image)); },
      /*finds_white_level=*/true, *data.decoding_memory);
  ImagePipeline pipeline = fit_pipeline(config, survey, data);
  require_grey_or_rgb(data.layout.type_of(field::kImage).shape.back());
  // ImageNet's mean and deviation suit any photos well enough.
  const bool grey = data.layout.type_of(field::kImage).shape.back() == 1;
  data.images.pixel_mean = grey ? std::vector{0.459} : std::vector{0.485, 0.456, 0.406};
  data.images.pixel_deviation = grey ? std::vector{0.226} : std::vector{0.229, 0.224, 0.225};
  if (pipeline.pixel_mean.empty()) pipeline.pixel_mean = data.images.pixel_mean;

  const std::vector<bool> held = hold_out(train->index(), config.eval_fraction);
  if (const int copies = train->index().copy_size(); copies > 0) {
    data.split[kIdenticalImages] = copies;
    log::info("the split of data.train {}", describe_split(data.split));
  }
  const auto select = [&](const std::shared_ptr<ImageCatalogue>& from, const std::function<bool(int)>& is_wanted) {
    return std::make_shared<IndexedImages>(from, is_wanted, pipeline, data.decoding_memory);
  };
  if (files.is_mix()) {
    std::vector<MixPart> parts;
    for (const FileGroup& entry : files.train) {
      const auto is_in_entry = [&](int image) {
        return !held[image] && train_groups[train->index().source(image)] == parts.size();
      };
      parts.push_back({entry.describe(), entry.weight.value(), select(train, is_in_entry)});
    }
    train_on_mix(std::move(parts), data);
  } else {
    data.train = select(train, [&](int image) { return !held[image]; });
  }
  if (!config.eval.empty()) {
    const auto& eval = own_eval ? own_eval : train;
    const std::vector<std::size_t> eval_groups = groups_of_sources(files.eval);
    for (const FileGroup& set : files.eval) {
      const auto is_in_set = [&](int image) {
        return eval_groups[eval->index().source(image)] == data.eval_sets.size();
      };
      data.eval_sets.push_back({set.name, select(eval, is_in_set)});
      if (data.eval_sets.back().samples->size() == 0)
        refuse("data.eval: {} has no image; check the path", set.describe());
    }
    data.leak = describe_leak(index.evaluated_copies, eval->size(), "image");
  } else if (std::ranges::count(held, true) > 0) {
    data.eval_sets = only_set(select(train, [&](int image) { return held[image]; }));
  } else if (config.eval_fraction > 0) {
    log::warn("no class has two different images, so none is held out for evaluation");
  }
  warn_of_flat_images(*data.train, data.eval_layout(), std::ssize(survey.sizes));
  const int64_t images = data.train->size() + data.eval_samples();
  data.max_damaged = config.max_damaged.value_or(std::max(std::min<int64_t>(10, images / 2), images / 100));
  return data;
}

Data load_listed_images(std::vector<Path> files, const Preprocessing& preprocessing) {
  Data data;
  const ImagePipeline pipeline = complete_pipeline(
      {preprocessing.for_evaluation()}, {kUsualImageSide, kUsualImageSide, 3}, /*usual_crop_fraction=*/1, data);
  require_grey_or_rgb(data.layout.type_of(field::kImage).shape.back());
  data.eval_sets = only_set(std::make_unique<ListedImages>(std::move(files), pipeline));
  return data;
}

}  // namespace lockstep
