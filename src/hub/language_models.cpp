// The config.json of GPT-2 and of the Llama family, both ways.

#include "hub/descriptions.h"

namespace lockstep::hub {
namespace {

/// Most models can take far more than anyone would fine-tune them on by default.
constexpr int kUsualContext = 1024;

Json gpt2_model(Json config) {
  // transformers takes these for GPT-2's own names, and lets them win.
  for (const auto& [alias, key] : {std::pair{"hidden_size", "n_embd"},
                                   {"max_position_embeddings", "n_positions"},
                                   {"num_attention_heads", "n_head"},
                                   {"num_hidden_layers", "n_layer"}}) {
    if (config.contains(alias)) config[key] = config[alias];
  }
  if (value_of(config, "activation_function", "") != "gelu_pytorch_tanh") {
    require(config, "activation_function", "gelu_new");
  }
  require(config, "scale_attn_weights", true);
  require(config, "scale_attn_by_inverse_layer_idx", false);
  require(config, "add_cross_attention", false);
  Json model{{"type", "gpt"},
             {"layers", value_of(config, "n_layer", 12)},
             {"heads", value_of(config, "n_head", 12)},
             {"width", value_of(config, "n_embd", 768)},
             {"max_context", value_of(config, "n_positions", 1024)},
             {"vocabulary", value_of(config, "vocab_size", 50257)},
             {"norm_epsilon", value_of(config, "layer_norm_epsilon", 1e-5)},
             {"tie_embeddings", value_of(config, "tie_word_embeddings", true)}};
  if (const Json inner = value_of(config, "n_inner", {}); !inner.is_null()) model["feed_forward"] = inner;
  return model;
}

/// transformers 5 writes all of it under rope_parameters, but a rope_scaling beside that takes its place.
void read_rope(const Json& config, Json& model) {
  const Json scaling = value_of(config, "rope_scaling", Json::object());
  const Json rope = scaling.empty() ? value_of(config, "rope_parameters", Json::object()) : scaling;
  for (const Json& object : {config, rope}) require(object, "partial_rotary_factor", 1);
  model["rope_base"] = value_of(rope, "rope_theta", value_of(config, "rope_theta", 10000));
  const Json type = value_of(rope, "rope_type", value_of(rope, "type", "default"));
  if (type == "default") return;
  if (type != "llama3") refuse(R"(rope_type is {:.100}, and only "default" and "llama3" are supported)", type.dump());
  model["rope_scaling"] = {{"factor", rope.at("factor")},
                           {"low_turns", rope.at("low_freq_factor")},
                           {"high_turns", rope.at("high_freq_factor")},
                           {"original_context", rope.at("original_max_position_embeddings")}};
}

Json llama_model(const Json& config) {
  require(config, "hidden_act", "silu");
  require(config, "attention_bias", false);
  require(config, "mlp_bias", false);
  const bool mistral = config["model_type"] == "mistral";
  const Json heads = value_of(config, "num_attention_heads", 32);
  const Json width = value_of(config, "hidden_size", 4096);
  require(config, "head_dim", width.get<double>() / heads.get<double>());
  // Within its window, Mistral's attention is Llama's.
  Json max_context = value_of(config, "max_position_embeddings", 2048);
  const Json window = config.value("sliding_window", Json(4096));
  if (mistral && !window.is_null()) max_context = std::min(max_context, window);

  Json model{{"type", "llama"},
             {"layers", value_of(config, "num_hidden_layers", 32)},
             {"heads", heads},
             {"kv_heads", value_of(config, "num_key_value_heads", heads)},
             {"width", width},
             {"feed_forward", value_of(config, "intermediate_size", 11008)},
             {"max_context", max_context},
             {"vocabulary", value_of(config, "vocab_size", 32000)},
             {"norm_epsilon", value_of(config, "rms_norm_eps", 1e-6)},
             {"tie_embeddings", value_of(config, "tie_word_embeddings", false)}};
  read_rope(config, model);
  return model;
}

Json gpt2_config(const LanguageModelConfig& model) {
  return {{"architectures", {"GPT2LMHeadModel"}},
          {"model_type", "gpt2"},
          {"n_layer", model.layers},
          {"n_head", model.heads},
          {"n_embd", model.width},
          {"n_inner", model.feed_forward},
          {"n_positions", model.max_context},
          {"n_ctx", model.max_context},  // For llama.cpp.
          {"activation_function", "gelu_new"},
          {"layer_norm_epsilon", model.norm_epsilon},
          {"embd_pdrop", model.dropout},
          {"resid_pdrop", model.dropout},
          {"attn_pdrop", model.attention_dropout}};
}

Json llama_config(const LanguageModelConfig& model) {
  Json config{{"architectures", {"LlamaForCausalLM"}},
              {"model_type", "llama"},
              {"num_hidden_layers", model.layers},
              {"num_attention_heads", model.heads},
              {"num_key_value_heads", model.kv_heads},
              {"hidden_size", model.width},
              {"intermediate_size", model.feed_forward},
              {"max_position_embeddings", model.max_context},
              {"hidden_act", "silu"},
              {"rms_norm_eps", model.norm_epsilon},
              {"rope_theta", model.rope_base},
              {"attention_dropout", model.attention_dropout}};
  if (const auto& scaling = model.rope_scaling) {
    config["rope_scaling"] = {{"rope_type", "llama3"},
                              {"factor", scaling->factor},
                              {"low_freq_factor", scaling->low_turns},
                              {"high_freq_factor", scaling->high_turns},
                              {"original_max_position_embeddings", scaling->original_context}};
  }
  return config;
}

}  // namespace

Json read_language_model_config(const Json& config) {
  require(config, "is_causal", true);
  Json model = config["model_type"] == "gpt2" ? gpt2_model(config) : llama_model(config);
  model["context"] = std::min(model["max_context"], Json(kUsualContext));
  return model;
}

Json write_language_model_config(const LanguageModelConfig& model, const Tokenizer* tokenizer) {
  Json config = model.is_llama() ? llama_config(model) : gpt2_config(model);
  config["vocab_size"] = model.vocabulary.value();
  config["tie_word_embeddings"] = model.tie_embeddings;
  // Where they are missing, transformers takes those of the first GPT-2 or Llama.
  config["bos_token_id"] = config["eos_token_id"] = nullptr;
  if (tokenizer == nullptr) return config;
  if (const auto end = tokenizer->end_of_text()) config["bos_token_id"] = config["eos_token_id"] = *end;
  if (const auto start = tokenizer->start_of_text()) config["bos_token_id"] = *start;
  return config;
}

}  // namespace lockstep::hub
