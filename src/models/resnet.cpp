// ResNet (He et al. 2016): version 1.5 for ImageNet's depths, and three stages for small images.

#include <fmt/ranges.h>

#include <array>
#include <cmath>
#include <numeric>

#include "lockstep/model/family.h"
#include "lockstep/ops/pooling.h"

namespace lockstep::models::resnet {
namespace {

constexpr int64_t kExpansion = 4;
constexpr int64_t kUsualWidth = 64;
const nn::BatchNorm kRelu{.activation = nn::Activation::kRelu};

Value conv_norm(const Scope& scope, Value x, const nn::Convolution& convolution, const nn::BatchNorm& norm) {
  return nn::batch_norm(scope / "norm", nn::convolution(scope / "conv", x, convolution), norm);
}

/// The input itself, or its projection where the block changes the shape.
Value shortcut(const Scope& block, Value x, int64_t channels, int stride) {
  if (stride == 1 && x.shape().back() == channels) return x;
  return conv_norm(block / "shortcut", x, {.channels = channels, .kernel = 1, .stride = stride}, {});
}

struct Block {
  int64_t width = 0;
  int stride = 1;
  Init last_gain;
  double drop_path = 0;
};

/// A block's last convolution and norm, and then the residual sum and the ReLU.
Value end_block(const Scope& scope, Value x, const nn::Convolution& convolution, Value residual, const Block& block) {
  constexpr auto kActivation = nn::Activation::kRelu;
  if (block.drop_path == 0 || !scope.training())
    return conv_norm(scope, x, convolution, {.gain = block.last_gain, .residual = residual, .activation = kActivation});
  x = conv_norm(scope, x, convolution, {.gain = block.last_gain});
  return nn::add_branch(scope, residual, x, block.drop_path, kActivation);
}

/// [N, H, W, C] -> [N, H / stride, W / stride, width]
Value basic_block(const Scope& scope, Value x, const Block& block) {
  const Value residual = shortcut(scope, x, block.width, block.stride);
  x = conv_norm(scope / "first", x, {.channels = block.width, .kernel = 3, .stride = block.stride}, kRelu);
  return end_block(scope / "second", x, {.channels = block.width, .kernel = 3}, residual, block);
}

/// [N, H, W, C] -> [N, H / stride, W / stride, 4 * width]. The 3x3 carries the stride (v1.5).
Value bottleneck(const Scope& scope, Value x, const Block& block) {
  const int64_t channels = kExpansion * block.width;
  const Value residual = shortcut(scope, x, channels, block.stride);
  x = conv_norm(scope / "reduce", x, {.channels = block.width, .kernel = 1}, kRelu);
  x = conv_norm(scope / "spatial", x, {.channels = block.width, .kernel = 3, .stride = block.stride}, kRelu);
  return end_block(scope / "expand", x, {.channels = channels, .kernel = 1}, residual, block);
}

struct Architecture {
  int depth;
  Value (*block)(const Scope&, Value, const Block&);
  std::vector<int> blocks_per_stage;

  bool is_for_small_images() const { return blocks_per_stage.size() == 3; }
};

const std::vector<Architecture> kArchitectures{
    {8, basic_block, {1, 1, 1}},      {14, basic_block, {2, 2, 2}},    {18, basic_block, {2, 2, 2, 2}},
    {20, basic_block, {3, 3, 3}},     {32, basic_block, {5, 5, 5}},    {34, basic_block, {3, 4, 6, 3}},
    {50, bottleneck, {3, 4, 6, 3}},   {56, basic_block, {9, 9, 9}},    {101, bottleneck, {3, 4, 23, 3}},
    {110, basic_block, {18, 18, 18}}, {152, bottleneck, {3, 8, 36, 3}}};

const Architecture& read_architecture(Keys& keys) {
  const int64_t depth = keys.integer(
      {"depth", "The number of layers: 18, 34, 50, 101 or 152; or for small images 8, 14, 20, 32, 56 or 110"}, 18);
  std::vector<int> depths;
  for (const Architecture& architecture : kArchitectures) {
    if (architecture.depth == depth) return architecture;
    depths.push_back(architecture.depth);
  }
  refuse("{} must be one of {}, got {}", keys.placed_name("depth"), fmt::join(depths, ", "), depth);
}

BatchNormMode read_batch_norm(Keys& keys) {
  using enum BatchNormMode;
  const int choice =
      keys.choice(Key("batch_norm",
                      "[Where batch norm takes its statistics from](models.md#batch-norm) in training. `auto` is "
                      "`frozen` with `pretrained`; else `synchronized` if `train.micro_batch_size` is `auto` and comes "
                      "to fewer than 32 samples, and else `local`")
                      .inheriting(Inheritance::kNothing),
                  {"auto", "local", "synchronized", "frozen"}, 0);
  return std::array{kAuto, kLocal, kSynchronized, kFrozen}.at(choice);
}

Value stem(const Scope& scope, Value x, int64_t width, bool small_images) {
  if (small_images) return conv_norm(scope, x, {.channels = width, .kernel = 3}, kRelu);
  x = conv_norm(scope, x, {.channels = width, .kernel = 7, .stride = 2}, kRelu);
  return (scope / "pool").emit(ops::MaxPool{{.size = 3, .stride = 2, .padding = 1}}, x);
}

class ResNet final : public ImageClassifier {
 public:
  explicit ResNet(Keys& keys)
      : ImageClassifier(keys),
        architecture_(read_architecture(keys)),
        width_(keys.integer(
            {"width",
             "The size of a token's hidden state; in a convolutional network, the channels of the stem, which each "
             "later stage doubles",
             "64, or 16 for small images"},
            architecture_.is_for_small_images() ? 16 : kUsualWidth, {.max = 1 << 20})),
        batch_norm_(read_batch_norm(keys)) {}

  bool is_for_small_images() const override { return architecture_.is_for_small_images(); }
  BatchNormMode batch_norm() const override { return batch_norm_; }

  TrainingDefaults training_defaults(bool fine_tunes) const override {
    TrainingDefaults defaults = ImageClassifier::training_defaults(fine_tunes);
    defaults.optimizer = "sgd";
    defaults.clip_norm = fine_tunes ? 1 : 0;  // Frozen statistics do not rein in a large step.
    return defaults;
  }

  Value forward(const Scope& scope, Value images) const override {
    Value x = stem(scope / "stem", images, width_, is_for_small_images());

    // Zero gain starts a block as its shortcut, which steadies deep networks and large batches (Goyal et al. 2017).
    // A shallow network only loses time by it: ResNet-20 is a point less accurate after two epochs of Fashion-MNIST.
    const Init last_gain = is_for_small_images() && architecture_.depth <= 32 ? Init::ones() : Init::zeros();

    const int blocks = std::reduce(architecture_.blocks_per_stage.begin(), architecture_.blocks_per_stage.end());
    int block = 0;
    int64_t width = x.shape().back();
    for (int stage = 0; stage < std::ssize(architecture_.blocks_per_stage); ++stage, width *= 2) {
      for (int index = 0; index < architecture_.blocks_per_stage[stage]; ++index) {
        const Scope place = scope / ("stage" + std::to_string(stage + 1)) / ("block" + std::to_string(index));
        const Block options{width, stage > 0 && index == 0 ? 2 : 1, last_gain,
                            nn::drop_path_of_block(drop_path, block++, blocks)};
        place.block(
            [&] { place.segment(Segment::Kind::kRecomputable, [&] { x = architecture_.block(place, x, options); }); });
      }
    }

    x = (scope / "pool").emit(ops::GlobalAveragePool{}, x);
    return nn::head(scope / "head", x, classes.value(), Init::uniform(1 / std::sqrt(x.shape().back())));
  }

 private:
  const Architecture& architecture_;
  int64_t width_;
  BatchNormMode batch_norm_;
};

/// The keys by which transformers describes an architecture of four stages.
HubForm::Json describe(const Architecture& architecture) {
  const bool is_basic = architecture.block == basic_block;
  return {{"layer_type", is_basic ? "basic" : "bottleneck"},
          {"depths", architecture.blocks_per_stage},
          {"hidden_sizes", is_basic ? std::array{64, 128, 256, 512} : std::array{256, 512, 1024, 2048}}};
}

void import_depth(const HubForm::Json& config, HubForm::Json& model) {
  const HubForm::Json blocks = value_of(config, "depths", {3, 4, 6, 3});
  const HubForm::Json layer_type = value_of(config, "layer_type", "bottleneck");
  for (const Architecture& architecture : kArchitectures) {
    const HubForm::Json described = describe(architecture);
    if (architecture.is_for_small_images() || blocks != described["depths"] || layer_type != described["layer_type"])
      continue;
    require(config, "hidden_sizes", described["hidden_sizes"]);
    model["depth"] = architecture.depth;
    return;
  }
  refuse("depths {:.100} of layer_type {:.100} are not those of ResNet-18, 34, 50, 101 or 152", blocks.dump(),
         layer_type.dump());
}

const Architecture& exported_architecture(const HubForm::Json& model) {
  const Architecture& architecture =
      *std::ranges::find(kArchitectures, model.at("depth").get<int>(), &Architecture::depth);
  if (architecture.is_for_small_images()) {
    refuse(
        "timm has no model and transformers has no class for ResNet-{}, whose stem is made for small images; export it "
        "with --format onnx, or train with a model.depth of 18, 34, 50, 101 or 152",
        architecture.depth);
  }
  if (model.at("width") != kUsualWidth)
    refuse("a ResNet whose model.width is not {} can be exported only with --format onnx", kUsualWidth);
  return architecture;
}

void export_depth(const HubForm::Json& model, HubForm::Json& config) {
  config.update(describe(exported_architecture(model)));
}

void import_timm_depth(const HubForm::Json& config, HubForm::Json& model) {
  model["depth"] = std::stoi(config.at("architecture").get<std::string>().substr(std::size("resnet") - 1));
}

void export_timm_depth(const HubForm::Json& model, HubForm::Json& config) {
  config["architecture"] = fmt::format("resnet{}", exported_architecture(model).depth);
}

std::vector<HubForm> hub_forms() {
  HubForm transformers{.model_type = "resnet",
                       .architecture = "ResNetForImageClassification",
                       .required = {{"hidden_act", {"relu"}},
                                    {"downsample_in_first_stage", {false}},
                                    {"downsample_in_bottleneck", {false}},
                                    {"embedding_size", {64}}},
                       .tensors = {{"stem.conv", "resnet.embedder.embedder.convolution"},
                                   {"stem.norm", "resnet.embedder.embedder.normalization"},
                                   {"head", "classifier.1"}},
                       .usual_processor = "ConvNextImageProcessor",
                       .import_more = import_depth,
                       .export_more = export_depth};
  HubForm timm{.library = HubForm::Library::kTimm,
               .model_type = "resnet(18|34|50|101|152)",
               .required = {{"global_pool", {"avg"}}},
               .tensors = {{"stem.conv", "conv1"}, {"stem.norm", "bn1"}, {"head", "fc"}},
               .import_more = import_timm_depth,
               .export_more = export_timm_depth};
  for (int stage = 1; stage <= 4; ++stage) {
    // A convolution and its norm.
    const auto add = [&](const char* ours, const std::string& in_transformers, const std::string& timm_conv,
                         const std::string& timm_norm) {
      const std::string layer = fmt::format("stage{}.block#.{}", stage, ours);
      const std::string theirs = fmt::format("resnet.encoder.stages.{}.layers.#.{}", stage - 1, in_transformers);
      const std::string block = fmt::format("layer{}.#.", stage);
      transformers.tensors.insert(transformers.tensors.end(), {{layer + ".conv", theirs + ".convolution"},
                                                               {layer + ".norm", theirs + ".normalization"}});
      timm.tensors.insert(timm.tensors.end(),
                          {{layer + ".conv", block + timm_conv}, {layer + ".norm", block + timm_norm}});
    };
    add("shortcut", "shortcut", "downsample.0", "downsample.1");
    for (const char* name : {"first", "reduce"}) add(name, "layer.0", "conv1", "bn1");
    for (const char* name : {"second", "spatial"}) add(name, "layer.1", "conv2", "bn2");
    add("expand", "layer.2", "conv3", "bn3");
  }
  return {transformers, timm};
}

}  // namespace

Family family() { return Family::of<ResNet>("resnet", hub_forms); }

}  // namespace lockstep::models::resnet
