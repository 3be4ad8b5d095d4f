#include "lockstep/onnx/export.h"

#include <dlfcn.h>
#include <nlohmann/json.hpp>

#include "lockstep/core/activity.h"
#include "lockstep/core/error.h"
#include "lockstep/core/modules.h"
#include "lockstep/core/units.h"
#include "lockstep/formats/file.h"
#include "onnx/translate.h"

namespace lockstep::onnx_export {
namespace {

/// The module is never unloaded. It binds to its own Protocol Buffers first, as SentencePiece may export an older copy.
auto load_onnx_module() {
  void* library = dlopen(find_module("liblockstep_onnx.so").c_str(), RTLD_NOW | RTLD_LOCAL | RTLD_DEEPBIND);
  void* entry = library != nullptr ? dlsym(library, "lockstep_write_onnx_1") : nullptr;
  if (entry == nullptr)
    refuse("the writer of ONNX cannot be loaded: {}; install the ONNX library, and run scripts/build", dlerror());
  return reinterpret_cast<decltype(&lockstep_write_onnx_1)>(entry);
}

/// Each value is JSON.
std::map<std::string, std::string> metadata_of(const ImageClassifier& model) {
  const Preprocessing& images = model.preprocessing;
  nlohmann::json preprocessing{{"image_size", images.size},
                               {"channels", images.channels.value()},
                               {"resize", images.stretches()                                  ? "stretch"
                                          : images.resize == Preprocessing::Resize::kTimmCrop ? "timm_crop"
                                                                                              : "crop"},
                               {"resize_to", {images.before_crop(images.size[0]), images.before_crop(images.size[1])}},
                               {"crop_fraction", images.crop_fraction.value_or(1)},
                               {"interpolation", images.bicubic ? "bicubic" : "bilinear"},
                               {"pixel_mean", model.pixel_mean},
                               {"pixel_deviation", model.pixel_deviation}};
  if (images.white_level) preprocessing["white_level"] = *images.white_level;
  nlohmann::json labels;
  for (int64_t label = 0; label < model.classes; ++label) labels.push_back(model.name_of(label));
  return {{"preprocessing", preprocessing.dump()},
          {"labels", labels.dump()},
          {"multi_label", model.multi_label ? "true" : "false"}};
}

Description describe_forward_pass(const ImageClassifier& model, const ReadState& read) {
  constexpr int64_t kMostBytes = 2000 * kMebibyte;  // A message of Protocol Buffers must be under 2 GiB.
  const std::vector<int64_t>& size = model.preprocessing.size;
  const int64_t channels = model.preprocessing.channels.value();
  StateTable states;
  Builder builder{.states = states, .policy = model.policy};
  const Value images = Scope(builder).transfer("images", f32({1, size[0], size[1], channels}));
  const Value logits = model.forward(Scope(builder), images);
  if (states.bytes() > kMostBytes)
    refuse("the weights take {}, and an ONNX file holds 2 GiB; choose another --format", format_bytes(states.bytes()));

  Description description{.input = {"images", {channels, size[0], size[1]}},
                          .output = {"logits", {model.classes.value()}},
                          .metadata = metadata_of(model)};
  Values values(description);
  values.define_channels_first(images, description.input.name);
  for (const Node& node : builder.graph.nodes) {
    activity::pulse();
    if (const auto* reference = node.op.as<StateRef>()) {
      const State& state = *std::ranges::find(states, reference->offset, &State::offset);
      if (state.is_of_model()) values.define_constant(node.outputs.front(), state.name, read(state));
    } else {
      translate(node, values);
    }
  }
  description.operators.push_back(
      {.type = "Identity", .inputs = {values.name_of(logits)}, .outputs = {description.output.name}});
  return description;
}

}  // namespace

void write_model(const Path& file, const ImageClassifier& model, const ReadState& read) {
  const auto write_onnx = load_onnx_module();
  const Description description = describe_forward_pass(model, read);
  std::error_code shown_by_the_next_call;
  std::filesystem::create_directories(file.parent_path(), shown_by_the_next_call);
  replace_file(file, [&](File& open) {
    if (std::string error; !write_onnx(&description, open.descriptor(), &error))
      fail("cannot write {}: {}", file.string(), error);
  });
}

}  // namespace lockstep::onnx_export
