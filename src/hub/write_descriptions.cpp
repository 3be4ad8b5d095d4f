#include <algorithm>

#include "hub/descriptions.h"
#include "lockstep/core/error.h"

namespace lockstep::hub {
namespace {

Json describe(const ResNetConfig& model) {
  const auto* form = std::ranges::find(kResNetForms, model.depth, &ResNetForm::depth);
  if (form == kResNetForms.end()) {
    refuse(
        "transformers has no class for ResNet-{}, whose stem is made for small images; train with a model.depth of 18, "
        "34, 50, 101 or 152, or read the checkpoint's model.safetensors yourself",
        model.depth);
  }
  return {{"architectures", {"ResNetForImageClassification"}},
          {"model_type", "resnet"},
          {"layer_type", form->layer_type()},
          {"depths", form->blocks},
          {"hidden_sizes", form->widths()},
          {"embedding_size", 64},
          {"hidden_act", "relu"},
          {"downsample_in_first_stage", false}};
}

Json describe(const VitConfig& model) {
  const std::vector<int64_t>& size = model.classifier.preprocessing.size;
  return {{"architectures", {"ViTForImageClassification"}},
          {"model_type", "vit"},
          {"num_hidden_layers", model.layers},
          {"num_attention_heads", model.heads},
          {"hidden_size", model.width},
          {"intermediate_size", model.feed_forward},
          {"patch_size", model.patch},
          {"image_size", size[0] == size[1] ? Json(size[0]) : Json(size)},
          {"hidden_act", "gelu"},
          {"qkv_bias", true},
          {"layer_norm_eps", model.norm_epsilon},
          {"hidden_dropout_prob", model.dropout},
          {"attention_probs_dropout_prob", model.attention_dropout}};
}

}  // namespace

Json write_classifier_config(const ModelConfig& model) {
  const auto* resnet = std::get_if<ResNetConfig>(&model);
  Json config = resnet != nullptr ? describe(*resnet) : describe(std::get<VitConfig>(model));
  const ClassifierConfig& classifier = *classifier_of(model);
  config["num_channels"] = classifier.preprocessing.channels.value();
  for (int64_t label = 0; label < classifier.classes; ++label) {
    config["id2label"][std::to_string(label)] = classifier.name_of(label);
    config["label2id"][classifier.name_of(label)] = label;
  }
  return config;
}

// Of transformers' processors, BiT's is the plain resize and crop.
Json write_transformers_preprocessor(const ClassifierConfig& model) {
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
