// ConvNeXt (Liu et al. 2022): four stages of depthwise convolutions, each followed by a Transformer's feed-forward.

#include <map>
#include <numeric>

#include "lockstep/model/family.h"
#include "lockstep/nn/vision.h"
#include "lockstep/ops/pooling.h"

namespace lockstep::models::convnext {
namespace {

constexpr int kStages = 4;
constexpr double kInnerEpsilon = 1e-6;
const std::vector<int64_t> kTinyDepths{3, 3, 9, 3};
const std::vector<int64_t> kTinyWidths{96, 192, 384, 768};

class ConvNext final : public ImageClassifier {
 public:
  explicit ConvNext(Keys& keys)
      : ImageClassifier(keys),
        depths_(keys.integers({"depths", "The blocks of each of the four stages"}, kTinyDepths, {.max = 256})),
        widths_(keys.integers({"widths", "The channels of each stage"}, kTinyWidths, {.max = 1 << 16})),
        patch_(read_patch(keys, 4)),
        initial_scale_(read_initial_scale(keys, 1e-6)),
        last_epsilon_(keys.real({"norm_epsilon", "Added to the variance in each norm; for `convnext`, in the last one"},
                                kInnerEpsilon, {.min = 1e-30, .max = 1})) {}

  Value forward(const Scope& scope, Value images) const override {
    Value x = nn::embed_patches(scope / "stem" / "patches", images, patch_, widths_.front());
    x = nn::layer_norm(scope / "stem" / "norm", x, kInnerEpsilon);

    const int64_t blocks = std::reduce(depths_.begin(), depths_.end());
    int64_t blocks_before = 0;
    for (int stage = 0; stage < kStages; ++stage) {
      const Scope at = scope / ("stage" + std::to_string(stage + 1));
      if (stage > 0) {
        x = nn::layer_norm(at / "downsample" / "norm", x, kInnerEpsilon);
        x = nn::embed_patches(at / "downsample" / "patches", x, 2, widths_[stage]);
      }
      for (int64_t index = 0; index < depths_[stage]; ++index) {
        const Scope place = nn::block_of(at, index);
        const double rate = nn::drop_path_of_block(drop_path, blocks_before++, blocks);
        place.block([&] { place.segment(Segment::Kind::kRecomputable, [&] { x = block(place, x, rate); }); });
      }
    }

    x = nn::layer_norm(scope / "pool" / "norm", (scope / "pool").emit(ops::GlobalAveragePool{}, x), last_epsilon_);
    return nn::head(scope / "head", x, classes.value(), Init::normal(nn::kDeviation));
  }

 private:
  /// [N, H, W, C] -> [N, H, W, C]
  Value block(const Scope& scope, Value x, double drop_path_rate) const {
    const int64_t width = x.shape().back();
    const nn::FeedForward feed_forward{.hidden = 4 * width,
                                       .activation = nn::FeedForward::Activation::kExactGelu,
                                       .output = {.outputs = width, .init = Init::normal(nn::kDeviation)}};
    Value y = nn::depthwise_convolution(scope / "depthwise", x, 7);
    y = feed_forward(scope, nn::layer_norm(scope / "norm", y, kInnerEpsilon));
    return nn::add_branch(scope, x, nn::scale_channels(scope / "scale", y, initial_scale_), drop_path_rate);
  }

  std::vector<int64_t> depths_;
  std::vector<int64_t> widths_;
  int64_t patch_;
  double initial_scale_;
  double last_epsilon_;
};

/// Reads the size from a name such as convnext_tiny.
void import_timm_size(const HubForm::Json& config, HubForm::Json& model) {
  const std::string size = config.at("architecture").get<std::string>().substr(std::size("convnext_") - 1);
  const int width =
      std::map<std::string, int>{{"tiny", 96}, {"small", 96}, {"base", 128}, {"large", 192}, {"xlarge", 256}}.at(size);
  model.update({{"depths", {3, 3, size == "tiny" ? 9 : 27, 3}}, {"widths", {width, 2 * width, 4 * width, 8 * width}}});
}

void export_timm_name(const HubForm::Json& /*model*/, HubForm::Json& config) {
  config["architecture"] = "convnext_tiny";
}

std::vector<HubForm> hub_forms() {
  HubForm transformers{.model_type = "convnext",
                       .architecture = "ConvNextForImageClassification",
                       .keys = {{"depths", "depths"},
                                {"widths", "hidden_sizes"},
                                {"patch", "patch_size"},
                                {"initial_scale", "layer_scale_init_value"},
                                {"norm_epsilon", "layer_norm_eps", 1e-12}},
                       .required = {{"hidden_act", {"gelu"}}, {"num_stages", {kStages}}},
                       .tensors = {{"stem.patches", "convnext.embeddings.patch_embeddings"},
                                   {"stem.norm", "convnext.embeddings.layernorm"},
                                   {"pool.norm", "convnext.layernorm"},
                                   {"head", "classifier"}},
                       .usual_processor = "ConvNextImageProcessor"};
  HubForm timm{
      .library = HubForm::Library::kTimm,
      .model_type = "convnext_(tiny|small|base|large|xlarge)",
      .keys = {{"depths", "depths"}, {"widths", "dims"}, {"patch", "patch_size"}},
      .required = {{"global_pool", {"avg"}}},
      .tensors = {{"stem.patches", "stem.0"}, {"stem.norm", "stem.1"}, {"pool.norm", "head.norm"}, {"head", "head.fc"}},
      .import_more = import_timm_size,
      .export_more = export_timm_name};
  for (int stage = 0; stage < kStages; ++stage) {
    const auto add = [&](const char* ours, const char* in_transformers, const char* in_timm) {
      const std::string layer = fmt::format("stage{}.{}", stage + 1, ours);
      transformers.tensors.push_back({layer, fmt::format("convnext.encoder.stages.{}.{}", stage, in_transformers)});
      timm.tensors.push_back({layer, fmt::format("stages.{}.{}", stage, in_timm)});
    };
    add("downsample.norm", "downsampling_layer.0", "downsample.0");
    add("downsample.patches", "downsampling_layer.1", "downsample.1");
    add("block#.depthwise", "layers.#.dwconv", "blocks.#.conv_dw");
    add("block#.norm", "layers.#.layernorm", "blocks.#.norm");
    add("block#.expand", "layers.#.pwconv1", "blocks.#.mlp.fc1");
    add("block#.output", "layers.#.pwconv2", "blocks.#.mlp.fc2");
    add("block#.scale.gain", "layers.#.layer_scale_parameter", "blocks.#.gamma");
  }
  return {transformers, timm};
}

}  // namespace

Family family() { return Family::of<ConvNext>("convnext", hub_forms); }

}  // namespace lockstep::models::convnext
