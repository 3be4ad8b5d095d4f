#include "lockstep/model/kinds.h"

#include "lockstep/core/error.h"
#include "lockstep/keys/keys.h"
#include "lockstep/nn/layers.h"
#include "lockstep/ops/views.h"

namespace lockstep {
namespace {

Preprocessing read_preprocessing(Keys& keys) {
  Preprocessing images;
  images.size = keys.image_size(
      Key("image_size", "The input's side, or its height and width. `data.image_size` overrides it", "from the data")
          .free_after_training());
  images.eval_size = keys.image_size(
      Key("eval_image_size",
          "The input's size in evaluation, prediction and export. `data.eval_image_size` overrides it", "`image_size`")
          .inheriting(Inheritance::kNothing)
          .free_after_training());
  images.channels = keys.optional_integer(
      {"channels", "The input's channels. Images are converted only between 1 and 3", "from the data"}, {.max = 4});
  using enum Preprocessing::Resize;
  images.resize =
      keys.choice_of(Key("resize",
                         "How an image gets the input's shape. `crop` keeps its aspect ratio and takes the centre; "
                         "`timm_crop` does too, but rounds the corner as timm does; `stretch` changes the ratio",
                         "`crop` for a square, else `stretch`")
                         .free_after_training(),
                     {{"crop", kCrop}, {"timm_crop", kTimmCrop}, {"stretch", kStretch}, {"auto", kAuto}}, kAuto);
  images.crop_fraction =
      keys.optional_real(Key("crop_fraction", "The share of the resized image's shorter side that is kept",
                             "0.875 for image files, unless stretched; else 1")
                             .free_after_training(),
                         {.min = 0.1, .max = 2});
  images.bicubic = keys.choice(Key("interpolation", "The filter for resizing").free_after_training(),
                               {"bilinear", "bicubic"}, 0) == 1;
  images.white_level = keys.optional_integer(
      Key("white_level", "The value of a 16-bit sample that counts as white. `data.white_level` overrides it",
          "from the data")
          .inheriting(Inheritance::kNothing)
          .free_after_training(),
      {.max = 65535});
  return images;
}

}  // namespace

TrainingDefaults Model::training_defaults(bool fine_tunes) const { return {.rate_divisor = fine_tunes ? 10.0 : 1.0}; }

StateTable states_of(const Model& model) {
  StateTable states;
  Builder builder{.states = states, .policy = model.policy};
  model.declare_parameters(Scope(builder));
  return states;
}

Classifier::Classifier(Keys& keys)
    : classes(keys.optional_integer(
          Key("classes", "The number of classes, at least as many as the data has", "from the data")
              .inheriting(Inheritance::kNothing),
          {.min = 2})),
      class_names(keys.texts(Key("class_names", "The classes' names, in the order of their labels", "from the data")
                                 .inheriting(Inheritance::kNothing)
                                 .free_after_training())) {
  if (classes && std::ssize(class_names) > *classes) {
    refuse("{} has {} names, but {} is {}", keys.name("class_names"), class_names.size(), keys.name("classes"),
           *classes);
  }
}

ImageClassifier::ImageClassifier(Keys& keys)
    : Classifier(keys),
      preprocessing(read_preprocessing(keys)),
      pixel_mean(keys.reals(Key("pixel_mean", "Subtracted from each channel, on a scale from 0 to 1",
                                "ImageNet's for image files; else from the training images")
                                .free_after_training(),
                            {}, {.max = 1})),
      pixel_deviation(keys.reals(
          Key("pixel_deviation", "The standard deviation by which each channel is then divided", "as `pixel_mean`")
              .free_after_training(),
          {}, {.min = 1e-3, .max = 1})),
      drop_path(keys.real(Key("drop_path", "The last block's rate of [stochastic depth](recipes.md#stochastic-depth)")
                              .inheriting(Inheritance::kNothing),
                          0, kFraction)) {
  multi_label =
      keys.flag(Key("multi_label", "Whether an image may have [several labels](images.md#several-labels), or none",
                    "from the data")
                    .inheriting(Inheritance::kNothing),
                false);
}

Value ImageClassifier::normalize(const Scope& scope, Value images) const {
  return nn::normalize_images(scope / "input", images, pixel_mean, pixel_deviation);
}

TrainingDefaults ImageClassifier::training_defaults(bool fine_tunes) const {
  TrainingDefaults defaults = Model::training_defaults(fine_tunes);
  defaults.batch_size = fine_tunes ? 32 : 128;
  return defaults;
}

void ImageClassifier::declare_parameters(const Scope& scope) const {
  const Shape shape{1, preprocessing.size.at(0), preprocessing.size.at(1), preprocessing.channels.value()};
  forward(scope, normalize(scope, scope.transfer("images", {DType::kU8, shape})));
}

TextModel::TextModel(Keys& keys, int64_t usual_context) {
  constexpr IntegerRange kLengths{.max = 1 << 24};
  context = keys.integer(
      Key("context",
          "The tokens in a sample, or the most in a sentence. A Hugging Face model supplies its own, up to 1,024")
          .free_after_training(),
      usual_context, kLengths);
  max_context =
      keys.optional_integer(
              {"max_context", "The most tokens that the model ever takes. Learned positions have a row for each",
               "`context`"},
              kLengths)
          .value_or(context);
  if (context > max_context) {
    refuse("{} ({}) must not be above {} ({}), the most that the model takes", keys.name("context"), context,
           keys.name("max_context"), max_context);
  }
  vocabulary = keys.optional_integer({"vocabulary", "The rows of the token table", "from the data"}, {.min = 2});
  embedding_file = keys.path(Key("embedding_file", "[A token table to start from](language-models.md#embeddings)")
                                 .inheriting(Inheritance::kNothing));
}

bool TextModel::translates() const { return as<Translator>() != nullptr; }

TrainingDefaults TextModel::training_defaults(bool fine_tunes) const {
  TrainingDefaults defaults = Model::training_defaults(fine_tunes);
  defaults.batch_size = 16;
  defaults.adam_learning_rate = std::min(3e-3, 0.384 / static_cast<double>(width()));  // Wider models need lower rates.
  defaults.adam_beta2 = 0.95;
  return defaults;
}

void TextDecoder::declare_parameters(const Scope& scope) const { forward(scope, {scope.transfer("ids", i32({1, 1}))}); }

TextEncoder::TextEncoder(Keys& keys) : TextModel(keys, /*usual_context=*/128), Classifier(keys) {
  const std::vector<std::string> poolings{"mean", "first", "last"};
  pooling = poolings.at(
      keys.choice(Key("pooling", "Which tokens' hidden states make a text's [embedding](text-encoders.md#embeddings)")
                      .free_after_training(),
                  poolings, 0));
  has_unit_length = keys.flag(
      Key("unit_length", "Whether that embedding is then scaled to a length of 1").free_after_training(), false);
  if (context < 3) refuse("{} must be at least 3, for a token and the two around it", keys.name("context"));
}

Value TextEncoder::classify(const Scope& scope, Value ids) const {
  const Value hidden = encode(scope, ids);
  return read_out(scope, (scope / kHiddenLayer).emit(ops::Reshape{hidden.shape()}, hidden));
}

TrainingDefaults TextEncoder::training_defaults(bool fine_tunes) const {
  TrainingDefaults defaults = TextModel::training_defaults(fine_tunes);
  defaults.batch_size = 32;
  return defaults;
}

void TextEncoder::declare_parameters(const Scope& scope) const { classify(scope, scope.transfer("ids", i32({1, 1}))); }

TrainingDefaults Translator::training_defaults(bool fine_tunes) const {
  TrainingDefaults defaults = TextModel::training_defaults(fine_tunes);
  defaults.batch_size = 64;
  return defaults;
}

void Translator::declare_parameters(const Scope& scope) const {
  const Value ids = scope.transfer("ids", i32({1, 1}));
  forward(scope, ids, ids);
}

GraphSearcher::GraphSearcher(Keys& keys)
    : evaluation_steps(keys.integer({"steps", "How many steps of the search run in evaluation"}, 32, {.max = 1024})) {}

void GraphSearcher::declare_parameters(const Scope& scope) const {
  const Value features = scope.transfer("features", {scope.precision(), {1, 2, kNodeFeatures}});
  const Value square = scope.transfer("edges", f32({1, 2, 2}));
  step(scope, {features, square}, {square, square});
}

}  // namespace lockstep
