#include <cmath>
#include <limits>
#include <regex>
#include <sstream>

#include "hub/descriptions.h"
#include "lockstep/core/error.h"

namespace lockstep::hub {
namespace {

/// WordNet's words for ImageNet's classes, a line each.
constexpr const char* kImageNetClasses =
#include <imagenet_classes.txt.inc>
    ;

Json transformers_resnet(const Json& config) {
  require(config, "hidden_act", "relu");
  require(config, "downsample_in_first_stage", false);
  require(config, "downsample_in_bottleneck", false);
  require(config, "embedding_size", 64);
  const Json blocks = value_of(config, "depths", {3, 4, 6, 3});
  const Json layer_type = value_of(config, "layer_type", "bottleneck");
  for (const ResNetForm& form : kResNetForms) {
    if (blocks != Json(form.blocks) || layer_type != form.layer_type()) continue;
    require(config, "hidden_sizes", form.widths());
    return {{"type", "resnet"}, {"depth", form.depth}};
  }
  refuse("depths {:.100} of layer_type {:.100} are not those of ResNet-18, 34, 50, 101 or 152", blocks.dump(),
         layer_type.dump());
}

Json transformers_vit(const Json& config) {
  require(config, "hidden_act", "gelu");
  require(config, "qkv_bias", true);
  return {{"type", "vit"},
          {"layers", value_of(config, "num_hidden_layers", 12)},
          {"heads", value_of(config, "num_attention_heads", 12)},
          {"width", value_of(config, "hidden_size", 768)},
          {"feed_forward", value_of(config, "intermediate_size", 3072)},
          {"patch", value_of(config, "patch_size", 16)},
          {"dropout", value_of(config, "hidden_dropout_prob", 0)},
          {"attention_dropout", value_of(config, "attention_probs_dropout_prob", 0)},
          {"norm_epsilon", value_of(config, "layer_norm_eps", 1e-12)},
          {"image_size", value_of(config, "image_size", 224)}};
}

Json timm_architecture(const std::string& name) {
  for (const ResNetForm& form : kResNetForms) {
    if (name == fmt::format("resnet{}", form.depth)) return {{"type", "resnet"}, {"depth", form.depth}};
  }
  std::smatch parts;
  if (name.size() > 100 ||
      !std::regex_match(name, parts, std::regex(R"(vit_(tiny|small|base|large)_patch(\d\d?)_\d+)"))) {
    refuse(
        "architecture is \"{:.100}\", and only resnet18, 34, 50, 101 and 152, and ViTs named like "
        "vit_base_patch16_224, are supported",
        name);
  }
  const int heads = std::map<std::string, int>{{"tiny", 3}, {"small", 6}, {"base", 12}, {"large", 16}}.at(parts[1]);
  return {{"type", "vit"},
          {"layers", parts[1] == "large" ? 24 : 12},
          {"heads", heads},
          {"width", 64 * heads},
          {"patch", std::stoi(parts[2])}};
}

/// A list, or an object whose keys are the labels.
Json class_names(const Json& names) {
  if (names.is_array()) return names;
  Json list = Json::array();
  for (std::size_t label = 0; label < names.size(); ++label) list.push_back(names.at(std::to_string(label)));
  return list;
}

Json imagenet_class_names() {
  Json names = Json::array();
  std::istringstream lines(kImageNetClasses);
  for (std::string line; std::getline(lines, line);) names.push_back(line);
  return names;
}

/// nlohmann's own conversion would round a fraction and wrap a large number.
int side(const Json& pixels) {
  const double value = pixels.is_number() ? pixels.get<double>() : 0;
  if (value < 1 || value > std::numeric_limits<int>::max() || value != std::floor(value)) {
    refuse("an image's side must be a whole number of pixels, got {:.100}", pixels.dump());
  }
  return static_cast<int>(value);
}

/// A number, a list of the height and the width, or an object with those or with the shortest edge.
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

/// One number stands for every channel.
Json per_channel(const Json& value, const Json& model) {
  return value.is_number() ? Json(std::vector<double>(model.at("channels") == 1 ? 1 : 3, value)) : value;
}

}  // namespace

Json read_transformers_config(const Json& config) {
  const Json& type = config.at("model_type");
  require(config, "quantization_config", nullptr);
  if (type == "gpt2" || type == "llama" || type == "mistral") return read_language_model_config(config);
  if (type != "resnet" && type != "vit") {
    refuse("model_type is {:.100}, and only resnet, vit, gpt2, llama and mistral are supported", type.dump());
  }
  require(config, "problem_type", "single_label_classification");
  require(config, "is_causal", false);
  Json model = type == "vit" ? transformers_vit(config) : transformers_resnet(config);
  model["channels"] = value_of(config, "num_channels", 3);
  // transformers writes no labels for its default, two classes that have no names.
  model["class_names"] = class_names(value_of(config, "id2label", Json::array()));
  model["classes"] =
      model["class_names"].empty() ? value_of(config, "num_labels", 2) : Json(model["class_names"].size());
  return model;
}

void read_transformers_preprocessor(const Json& stated, Json& model) {
  const std::string kind = value_of(stated, "image_processor_type", value_of(stated, "feature_extractor_type", ""));
  const Json preprocessor = with_defaults_of_its_class(stated, kind);
  require(preprocessor, "do_resize", true);
  require(preprocessor, "do_rescale", true);
  require(preprocessor, "rescale_factor", 1.0 / 255);
  require(preprocessor, "do_pad", false);
  const bool convnext = kind.starts_with("ConvNext") || (kind.empty() && model["type"] == "resnet");
  const Json size = value_of(preprocessor, "size", value_of(model, "image_size", 224));
  const std::array<int, 2> resized = sides(size);
  std::array<int, 2> input = resized;
  bool keeps_shape = size.is_object() && !value_of(size, "shortest_edge", {}).is_null();
  model["crop_fraction"] = 1;
  if (convnext) {
    require(preprocessor, "do_center_crop", false);  // It has a crop of its own.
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
    if (fraction > 1) refuse("crop_size is larger than size, and padding is not supported");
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

Json read_timm_config(const Json& config) {
  Json model = timm_architecture(config.at("architecture"));
  Json arguments = value_of(config, "model_args", Json::object());
  for (const Json& object : {config, arguments})
    require(object, "global_pool", model["type"] == "vit" ? "token" : "avg");
  // These show in the tensors' shapes, or matter only to timm's own training.
  for (const char* key : {"global_pool", "in_chans", "num_classes", "img_size", "drop_rate", "drop_path_rate"})
    arguments.erase(key);
  if (!arguments.empty()) refuse("model_args has {:.100}, which is not supported", arguments.dump());
  const Json settings = value_of(config, "pretrained_cfg", config);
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

  // timm's folders leave ImageNet's labels out, and count a model without a head as one of no classes.
  const Json classes = value_of(config, "num_classes", value_of(settings, "num_classes", 1000));
  const bool imagenet =
      classes == 1000 && value_of(settings, "tag", "").get<std::string>().find("in1k") != std::string::npos;
  model["classes"] = classes == 0 ? Json(2) : classes;
  model["class_names"] =
      class_names(value_of(config, "label_names", imagenet ? imagenet_class_names() : Json::array()));
  return model;
}

}  // namespace lockstep::hub
