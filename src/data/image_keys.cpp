#include "data/image_keys.h"

#include "lockstep/core/error.h"

namespace lockstep {
namespace {

std::vector<double> read_jitter(Keys& keys) {
  std::vector<double> ranges =
      keys.reals({"jitter", "How far `color_jitter` changes the brightness, the contrast, the saturation and the hue"},
                 {0.4, 0.4, 0.4, 0}, {.max = 10});
  if (ranges.size() == 3) ranges.push_back(0);
  if (ranges.size() != 4 || ranges.back() > 0.5) {
    refuse("{} must be three numbers, and perhaps a fourth of at most 0.5 for the hue, such as [0.4, 0.4, 0.4, 0.1]",
           keys.placed_name("jitter"));
  }
  return ranges;
}

Augmentation read_augmentation(Keys& keys, bool fine_tunes, const std::string& usual_crop, bool by_default) {
  enum Choice : std::uint8_t { kResizedCrop, kPadCrop, kFlip, kVerticalFlip, kJitter, kTrivial, kRand, kErase };
  const std::vector<bool> chosen = keys.choices(
      {"augment",
       "[The augmentations](recipes.md#augmentation), with at most one kind of crop. `true` is `flip` with "
       "`pad_crop` for `idx` and `cifar`, and with `random_resized_crop` for the others",
       "`true`, but `false` for `idx`"},
      {"random_resized_crop", "pad_crop", "flip", "vertical_flip", "color_jitter", "trivial_augment", "rand_augment",
       "erase"},
      {usual_crop, "flip"}, by_default);
  if (chosen[kResizedCrop] && chosen[kPadCrop]) refuse("{} has two kinds of crop; remove one", keys.name("augment"));
  Augmentation all{
      .resized_crop = chosen[kResizedCrop],
      .pad_crop = chosen[kPadCrop],
      .flip = chosen[kFlip],
      .min_crop_area = keys.real({"min_crop_area", "The least share of an image that `random_resized_crop` takes",
                                  "0.08; 0.7 with `pretrained`"},
                                 fine_tunes ? 0.7 : 0.08, {.max = 1, .above_min = true}),
      .padding =
          keys.integer({"padding", "The most pixels by which `pad_crop` shifts an image"}, 4, {.min = 0, .max = 16384}),
      .vertical_flip = chosen[kVerticalFlip],
      .jitter = read_jitter(keys),
      .trivial_augment = chosen[kTrivial],
      .rand_augment_operations =
          keys.integer({"rand_augment_operations", "How many edits `rand_augment` draws for an image"}, 2, {.max = 32}),
      .rand_augment_magnitude = keys.real({"rand_augment_magnitude", "The strength of those edits"}, 9, {.max = 10}),
      .erase_probability =
          keys.real({"erase_probability", "The share of the images in which `erase` covers a box"}, 0.25, {.max = 1}),
      .erases_with_noise =
          keys.choice(
              {"erase_fill", "What that box holds: the mean colour, as in torchvision; or normal noise, as in timm"},
              {"mean", "noise"}, 0) == 1};
  if (!chosen[kJitter]) all.jitter.clear();
  if (!chosen[kRand]) all.rand_augment_operations = 0;
  if (!chosen[kErase]) all.erase_probability = 0;
  return all;
}

}  // namespace

Key image_size_key() {
  return {"image_size", "The input's side; or, but for `fake`, its height and width",
          "the model's; else 224, or 32 for `fake`; as stored in `idx` and `cifar`, and for small images and a model "
          "that is made for them"};
}

std::vector<int64_t> read_eval_image_size(Keys& keys, const ImageClassifier& model) {
  const std::vector<int64_t> stated = keys.image_size(
      {"eval_image_size",
       "The input's size [in evaluation, prediction and export](recipes.md#another-size-for-evaluation)",
       "the model's; else `image_size`"});
  return stated.empty() ? model.preprocessing.eval_size : stated;
}

Mixing read_mixing(Keys& keys) {
  keys.null_is_zero("mixup");
  keys.null_is_zero("cutmix");
  return {
      .mixup =
          keys.real({"mixup", "The Beta distribution's parameter for [mixup](recipes.md#mixup-and-cutmix). 0: none"}, 0,
                    {.max = 1000}),
      .cutmix = keys.real({"cutmix", "The same for cutmix"}, 0, {.max = 1000}),
      .repeats = keys.integer(
          {"repeats",
           "[Repeated augmentation](recipes.md#repeated-augmentation): how many times in a row each image is drawn"},
          1, {.max = 1024})};
}

ImagePipeline read_pipeline(Keys& keys, const SourceContext& context, const std::string& usual_crop,
                            bool augment_by_default) {
  const ImageClassifier& model = *context.model.as<ImageClassifier>();
  ImagePipeline pipeline{.preprocessing = model.preprocessing, .pixel_mean = model.pixel_mean};
  if (const auto size = keys.image_size(image_size_key()); !size.empty()) pipeline.preprocessing.size = size;
  pipeline.preprocessing.eval_size = read_eval_image_size(keys, model);
  pipeline.augmentation = read_augmentation(keys, context.fine_tunes, usual_crop, augment_by_default);
  pipeline.mixing = read_mixing(keys);
  return pipeline;
}

}  // namespace lockstep
