// Imports and exports the image preprocessing of transformers' image processors and timm's transforms.

#include <array>
#include <cmath>
#include <limits>

#include "hub/descriptions.h"

namespace lockstep::hub {
namespace {

/// Pillow's numbers for its filters.
constexpr int kBilinear = 2;
constexpr int kBicubic = 3;

/// Reads a side's length strictly: nlohmann's conversion would round a fraction and wrap a large number.
int side(const Json& pixels) {
  const double value = pixels.is_number() ? pixels.get<double>() : 0;
  if (value < 1 || value > std::numeric_limits<int>::max() || value != std::floor(value)) {
    refuse("an image's side must be a whole number of pixels, got {:.100}", pixels.dump());
  }
  return static_cast<int>(value);
}

/// Reads a size: a number, a list of the height and width, or an object with those or with the shortest edge.
std::array<int, 2> sides(const Json& size) {
  if (size.is_number()) return {side(size), side(size)};
  if (size.is_array() && size.size() == 2) return {side(size[0]), side(size[1])};
  for (const char* key : {"longest_edge", "max_height", "max_width"}) require(size, key, nullptr);
  if (const Json edge = value_of(size, "shortest_edge", {}); !edge.is_null()) return {side(edge), side(edge)};
  return {side(size.at("height")), side(size.at("width"))};
}

/// A processor's settings, with the defaults of its class where they differ from ViT's.
Json with_defaults_of_its_class(const Json& stated, const std::string& kind) {
  const auto is = [&](const std::string& name) {
    return kind.starts_with(name + "ImageProcessor") || kind == name + "FeatureExtractor";
  };
  Json settings = Json::object();
  if (is("CLIP") || is("Bit")) {
    settings = {{"size", 224},
                {"do_center_crop", true},
                {"crop_size", 224},
                {"resample", kBicubic},
                {"image_mean", {0.48145466, 0.4578275, 0.40821073}},
                {"image_std", {0.26862954, 0.26130258, 0.27577711}}};
  } else if (is("DeiT")) {
    settings = {{"size", 256}, {"do_center_crop", true}, {"crop_size", 224}, {"resample", kBicubic}};
  } else if (is("ConvNext")) {
    settings = {{"size", 384}, {"resample", kBicubic}};
  } else if (!is("ViT") && !kind.empty()) {
    refuse("image_processor_type is {:.100}, and only those of ViT, DeiT, ConvNext, Bit and CLIP are supported", kind);
  }
  for (const auto& item : stated.items()) {
    if (!item.value().is_null()) settings[item.key()] = item.value();
  }
  const bool is_square = value_of(settings, "default_to_square", !is("CLIP") && !is("Bit") && !is("ConvNext")) == true;
  if (!is_square && value_of(settings, "size", {}).is_number())
    settings["size"] = {{"shortest_edge", settings["size"]}};
  return settings;
}

/// Expands a single number to one for each channel.
Json per_channel(const Json& value, const Json& model) {
  return value.is_number() ? Json(std::vector<double>(model.at("channels") == 1 ? 1 : 3, value)) : value;
}

}  // namespace

void read_transformers_preprocessor(const Json& stated, const std::string& usual_class, Json& model) {
  const std::string kind = value_of(stated, "image_processor_type", value_of(stated, "feature_extractor_type", ""));
  const Json preprocessor = with_defaults_of_its_class(stated, kind);
  require(preprocessor, "do_resize", true);
  require(preprocessor, "do_rescale", true);
  require(preprocessor, "rescale_factor", 1.0 / 255);
  require(preprocessor, "do_pad", false);
  const bool convnext = kind.starts_with("ConvNext") || (kind.empty() && usual_class.starts_with("ConvNext"));
  const Json size = value_of(preprocessor, "size", value_of(model, "image_size", 224));
  const std::array<int, 2> resized = sides(size);
  std::array<int, 2> input = resized;
  bool keeps_shape = size.is_object() && !value_of(size, "shortest_edge", {}).is_null();
  model["crop_fraction"] = 1;
  if (convnext) {
    require(preprocessor, "do_center_crop", false);  // ConvNeXt's processor has its own crop.
    constexpr int kStretchesFrom = 384;
    keeps_shape = input[0] < kStretchesFrom;
    if (keeps_shape) model["crop_fraction"] = value_of(preprocessor, "crop_pct", 0.875);
  } else if (value_of(preprocessor, "do_center_crop", false) == true) {
    input = sides(preprocessor.at("crop_size"));
    if (keeps_shape && input[0] != input[1])
      refuse("crop_size is not square, which is not supported with a shortest_edge");
    const double fraction = static_cast<double>(input[0]) / resized[0];
    if (!keeps_shape && std::abs(input[1] / fraction - resized[1]) >= 1) {
      refuse("crop_size is not the same share of size in height and in width, which is not supported");
    }
    model["crop_fraction"] = fraction;
  } else if (keeps_shape) {
    refuse("size is a shortest edge and do_center_crop is not true, so each image would have a size of its own");
  }
  model["image_size"] = input;
  model["resize"] = keeps_shape ? "crop" : "stretch";

  const Json filter = value_of(preprocessor, "resample", kBilinear);
  if (filter != kBilinear && filter != kBicubic)
    refuse("resample is {:.100}, and only 2 (bilinear) and 3 (bicubic) are supported", filter.dump());
  model["interpolation"] = filter == kBicubic ? "bicubic" : "bilinear";
  const bool normalizes = value_of(preprocessor, "do_normalize", true) == true;
  model["pixel_mean"] = per_channel(normalizes ? value_of(preprocessor, "image_mean", 0.5) : Json(0), model);
  model["pixel_deviation"] = per_channel(normalizes ? value_of(preprocessor, "image_std", 0.5) : Json(1), model);
}

void read_timm_preprocessing(const Json& settings, Json& model) {
  const Json input = value_of(settings, "input_size", {3, 224, 224});
  const Json crop_mode = value_of(settings, "crop_mode", "center");
  if (crop_mode != "squash") require(settings, "crop_mode", "center");
  model.update({{"channels", input.at(0)},
                {"image_size", {input.at(1), input.at(2)}},
                {"resize", crop_mode == "squash" ? "stretch" : "timm_crop"},
                {"crop_fraction", value_of(settings, "crop_pct", 0.875)},
                {"interpolation", value_of(settings, "interpolation", "bicubic")},
                {"pixel_mean", value_of(settings, "mean", {0.485, 0.456, 0.406})},
                {"pixel_deviation", value_of(settings, "std", {0.229, 0.224, 0.225})}});
}

Json write_timm_preprocessing(const ImageClassifier& model) {
  const Preprocessing& preprocessing = model.preprocessing;
  // timm rounds size / crop_pct down without our allowance for a fraction such as 224/232.
  const auto side = static_cast<double>(preprocessing.size[0]);
  double fraction = preprocessing.crop_fraction.value_or(1);
  if (std::floor(side / fraction) < static_cast<double>(preprocessing.before_crop(preprocessing.size[0])))
    fraction -= 1e-9;
  return {{"input_size", {preprocessing.channels.value(), preprocessing.size[0], preprocessing.size[1]}},
          {"num_classes", model.classes.value()},
          {"interpolation", preprocessing.bicubic ? "bicubic" : "bilinear"},
          {"crop_pct", fraction},
          {"crop_mode", preprocessing.stretches() ? "squash" : "center"},
          {"mean", model.pixel_mean},
          {"std", model.pixel_deviation}};
}

// Exports use BiT's processor, which is the one in transformers that does a plain resize and crop.
Json write_transformers_preprocessor(const ImageClassifier& model) {
  const Preprocessing& preprocessing = model.preprocessing;
  const int64_t height = preprocessing.size[0];
  const int64_t width = preprocessing.size[1];
  if (!preprocessing.stretches() && height != width) {
    refuse(
        "no processor of transformers crops images to {} x {} as model.resize does here; train with \"stretch\", or "
        "export with --set model.resize=stretch after checking its score with `lockstep eval`",
        height, width);
  }
  const Json size = preprocessing.stretches() ? Json{{"height", preprocessing.before_crop(height)},
                                                     {"width", preprocessing.before_crop(width)}}
                                              : Json{{"shortest_edge", preprocessing.before_crop(height)}};
  return {{"image_processor_type", "BitImageProcessor"},
          {"do_convert_rgb", preprocessing.channels == 3},
          {"do_resize", true},
          {"size", size},
          {"resample", preprocessing.bicubic ? kBicubic : kBilinear},
          {"do_center_crop", true},
          {"crop_size", {{"height", height}, {"width", width}}},
          {"do_rescale", true},
          {"rescale_factor", 1.0 / 255},
          {"do_normalize", true},
          {"image_mean", model.pixel_mean},
          {"image_std", model.pixel_deviation}};
}

}  // namespace lockstep::hub
