#include "lockstep/model/hub_form.h"

#include <cmath>
#include <map>
#include <sstream>

#include "lockstep/core/error.h"

namespace lockstep {
namespace {

/// Our keys of each type of scaling, with theirs.
const std::map<std::string, std::vector<std::pair<const char*, const char*>>> kRopeScalingKeys{
    {"llama3",
     {{"factor", "factor"},
      {"low_turns", "low_freq_factor"},
      {"high_turns", "high_freq_factor"},
      {"original_context", "original_max_position_embeddings"}}},
    {"yarn",
     {{"factor", "factor"},
      {"low_turns", "beta_slow"},
      {"high_turns", "beta_fast"},
      {"original_context", "original_max_position_embeddings"},
      {"attention_factor", "attention_factor"}}},
    {"linear", {{"factor", "factor"}}}};

/// Fills in what transformers derives for YaRN.
void complete_yarn(const HubForm::Json& max_context, HubForm::Json& rope) {
  require(rope, "truncate", true);
  const HubForm::Json original = value_of(rope, "original_max_position_embeddings", max_context);
  const double factor = value_of(rope, "factor", max_context.get<double>() / original.get<double>());
  const auto magnitude = [&](double scale) { return 1 + 0.1 * scale * std::log(std::max(factor, 1.0)); };
  const double scale = value_of(rope, "mscale", 0);
  const double of_all = value_of(rope, "mscale_all_dim", 0);
  const double usual = scale != 0 && of_all != 0 ? magnitude(scale) / magnitude(of_all) : magnitude(1);
  rope.update({{"factor", factor},
               {"original_max_position_embeddings", original},
               {"beta_slow", value_of(rope, "beta_slow", 1)},
               {"beta_fast", value_of(rope, "beta_fast", 32)},
               {"attention_factor", value_of(rope, "attention_factor", usual)}});
}

void export_rotary_decoder(const HubForm::Json& model, HubForm::Json& config) {
  if (!model.at("sliding_window").is_null()) {
    refuse(
        "a model of this family cannot be exported with a sliding_window; a checkpoint's "
        "model.safetensors holds the weights");
  }
  export_rope(model, config);
}

void refuse_windows(HubForm::Json& config) {
  require(config, "use_sliding_window", false);
  for (const HubForm::Json& type : value_of(config, "layer_types", HubForm::Json::array()))
    require({{"layer_types", type}}, "layer_types", "full_attention");
}

void import_timm_transformer_size(const HubForm::Json& config, HubForm::Json& model) {
  const auto name = config.at("architecture").get<std::string>();
  const std::size_t patch = name.find("_patch");
  const std::string size = name.substr(name.find('_') + 1, patch - name.find('_') - 1);
  const int heads = std::map<std::string, int>{{"tiny", 3}, {"small", 6}, {"base", 12}, {"large", 16}}.at(size);
  const HubForm::Json arguments = value_of(config, "model_args", HubForm::Json::object());
  const double width = value_of(arguments, "embed_dim", 64 * heads);
  model.update({{"layers", size == "large" ? 24 : 12},
                {"heads", heads},
                {"width", width},
                {"feed_forward", std::floor(width * value_of(arguments, "mlp_ratio", 4).get<double>())},
                {"patch", std::stoi(name.substr(patch + std::size("_patch") - 1))}});
}

}  // namespace

std::vector<std::string> names_in_braces(const std::string& theirs) {
  const std::size_t open = theirs.find('{');
  std::vector<std::string> names;
  std::istringstream list(open == std::string::npos ? "" : theirs.substr(open + 1, theirs.find('}') - open - 1));
  for (std::string name; std::getline(list, name, ',');) names.push_back(name);
  return names;
}

HubForm::Json value_of(const HubForm::Json& object, const char* key, const HubForm::Json& fallback) {
  return object.contains(key) && !object[key].is_null() ? object[key] : fallback;
}

void require(const HubForm::Json& object, const char* key, const HubForm::Json& supported) {
  if (const HubForm::Json given = value_of(object, key, supported); given != supported) {
    refuse("{} is {:.100}, and only {} is supported", key, given.dump(), supported.dump());
  }
}

// transformers 5 writes the settings under rope_parameters, but rope_scaling takes precedence.
void import_rope(const HubForm::Json& config, HubForm::Json& model) {
  const HubForm::Json scaling = value_of(config, "rope_scaling", HubForm::Json::object());
  HubForm::Json rope = scaling.empty() ? value_of(config, "rope_parameters", HubForm::Json::object()) : scaling;
  for (const HubForm::Json& object : {config, rope}) require(object, "partial_rotary_factor", 1);
  model["rope_base"] = value_of(rope, "rope_theta", value_of(config, "rope_theta", 10000));
  const HubForm::Json type = value_of(rope, "rope_type", value_of(rope, "type", "default"));
  if (type == "default") return;
  if (!kRopeScalingKeys.contains(type))
    refuse(R"(rope_type is {:.100}, and only "default", "llama3", "yarn" and "linear" are supported)", type.dump());
  if (const HubForm::Json original = value_of(config, "original_max_position_embeddings", {}); !original.is_null())
    rope["original_max_position_embeddings"] = original;
  if (type == "yarn") complete_yarn(model.at("max_context"), rope);
  model["rope_scaling"]["type"] = type;
  for (const auto& [ours, theirs] : kRopeScalingKeys.at(type)) model["rope_scaling"][ours] = rope.at(theirs);
}

void export_rope(const HubForm::Json& model, HubForm::Json& config) {
  config["rope_theta"] = model.at("rope_base");
  const HubForm::Json& scaling = model.at("rope_scaling");
  if (scaling.is_null()) return;
  if (scaling.at("type") != "yarn" && scaling.at("attention_factor") != 1)
    refuse(R"(transformers has model.rope_scaling.attention_factor only for the type "yarn")");
  config["rope_scaling"]["rope_type"] = scaling.at("type");
  for (const auto& [ours, theirs] : kRopeScalingKeys.at(scaling.at("type")))
    config["rope_scaling"][theirs] = scaling.at(ours);
}

HubForm rotary_decoder_form(const char* model_type, const char* architecture, const DecoderDefaults& defaults) {
  return {.model_type = model_type,
          .architecture = architecture,
          .keys = {{"layers", "num_hidden_layers", 32},
                   {"heads", "num_attention_heads", 32},
                   {"kv_heads", "num_key_value_heads"},
                   {"head_width", "head_dim", defaults.head_width},
                   {"width", "hidden_size", 4096},
                   {"feed_forward", "intermediate_size", defaults.feed_forward},
                   {"max_context", "max_position_embeddings", defaults.max_context},
                   {"vocabulary", "vocab_size", defaults.vocabulary},
                   {"norm_epsilon", "rms_norm_eps", 1e-6},
                   {"tie_embeddings", "tie_word_embeddings", false}},
          .exported_keys = {{"attention_dropout", "attention_dropout"}},
          .required = {{"hidden_act", {"silu"}}},
          .tensors = {{"embedding.tokens", "model.embed_tokens.weight"},
                      {"block#.attention.norm", "model.layers.#.input_layernorm"},
                      {"block#.attention.qkv", "model.layers.#.self_attn.{q,k,v}_proj"},
                      {"block#.attention.output", "model.layers.#.self_attn.o_proj"},
                      {"block#.feed_forward.norm", "model.layers.#.post_attention_layernorm"},
                      {"block#.feed_forward.expand", "model.layers.#.mlp.{gate,up}_proj"},
                      {"block#.feed_forward.output", "model.layers.#.mlp.down_proj"},
                      {"final_norm", "model.norm"},
                      {"head", "lm_head"}},
          .unused_tensors = {".inv_freq"},
          .normalize = refuse_windows,
          .import_more = import_rope,
          .export_more = export_rotary_decoder};
}

HubForm timm_vision_transformer_form(const char* names) {
  constexpr auto kWithBatchAxis = HubForm::TensorPair::Layout::kWithBatchAxis;
  return {.library = HubForm::Library::kTimm,
          .model_type = names,
          .keys = {{"layers", "depth"}, {"heads", "num_heads"}, {"width", "embed_dim"}, {"patch", "patch_size"}},
          .other_arguments = {"mlp_ratio"},
          .required = {{"global_pool", {"token"}}},
          .tensors = {{"embedding.class_token", "cls_token", kWithBatchAxis},
                      {"embedding.positions", "pos_embed", kWithBatchAxis},
                      {"embedding.patches", "patch_embed.proj"},
                      {"block#.attention.norm", "blocks.#.norm1"},
                      {"block#.attention.qkv", "blocks.#.attn.qkv"},
                      {"block#.attention.output", "blocks.#.attn.proj"},
                      {"block#.attention.scale.gain", "blocks.#.ls1.gamma"},
                      {"block#.feed_forward.norm", "blocks.#.norm2"},
                      {"block#.feed_forward.expand", "blocks.#.mlp.fc1"},
                      {"block#.feed_forward.output", "blocks.#.mlp.fc2"},
                      {"block#.feed_forward.scale.gain", "blocks.#.ls2.gamma"},
                      {"final_norm", "norm"},
                      {"head", "head"}},
          .import_more = import_timm_transformer_size};
}

}  // namespace lockstep
