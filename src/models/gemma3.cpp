// Gemma 3's text models (Gemma Team 2025). Each branch has a norm on either side, and most layers see only a window.

#include <cmath>

#include "lockstep/core/error.h"
#include "lockstep/core/small_floats.h"
#include "lockstep/model/family.h"
#include "lockstep/nn/parameter.h"
#include "lockstep/ops/layer_norm.h"

namespace lockstep::models::gemma3 {
namespace {

/// An RMS norm that multiplies by 1 + gain.
Value offset_rms_norm(const Scope& scope, Value x, double epsilon) {
  const Shape shape{x.shape().back()};
  const Value offset = nn::parameter(scope / "gain", {Role::kGain, shape, Init::zeros()});
  const Value gain = scope.emit(ops::Add{}, offset, scope.emit(ops::Fill{shape, 1}));
  return scope.emit(ops::LayerNorm{.epsilon = static_cast<float>(epsilon), .centres = false}, x, gain);
}

class Gemma3 final : public TextDecoder {
 public:
  explicit Gemma3(Keys& keys)
      : TextDecoder(keys),
        size_(read_transformer_size(keys, {.gated = true, .norm_epsilon = 1e-6})),
        heads_(read_rotary_heads(keys, size_)),
        rope_(read_rope(keys, /*usual_base=*/1e6)),
        local_rope_{keys.real({"local_rope_base", "`rope_base` of the layers with a window, which have no scaling"},
                              1e4, {.min = 1, .max = 1e12})},
        window_(
            keys.integer({"local_window", "The most tokens that a token attends to in a layer with a window"}, 512)),
        global_every_(
            keys.integer({"global_every", "Each layer whose number, from 1, is a multiple of this has no window"}, 6)),
        score_width_(keys.integer({"score_width", "Attention's scores are divided by the root of this", "`head_width`"},
                                  heads_.width)),
        attention_dropout_(read_attention_dropout(keys)),
        tied_(read_tying(keys)) {}

  int64_t width() const override { return size_.width; }

  /// The published models' residual streams grow far beyond 65,504.
  bool fits_f16() const override { return false; }

  nn::Readout forward(const Scope& scope, const nn::Tokens& tokens) const override {
    const Scope embedding = scope / "embedding";
    const Value table = nn::token_table(scope, vocabulary.value(), size_.width);
    const Value positions = tokens.positions(embedding);
    const double score_factor = std::sqrt(static_cast<double>(heads_.width) / static_cast<double>(score_width_));
    nn::Attention global{.heads = heads_, .causal = true, .dropout = attention_dropout_, .decoding = tokens.decoding};
    nn::Attention local = global;
    global.angles = nn::rotary_angles(embedding, positions, rope_, heads_.width, score_factor);
    local.angles = nn::rotary_angles(embedding, positions, local_rope_, heads_.width, score_factor);
    local.window = window_;
    // The model was trained with this factor rounded to the type of its weights.
    const auto factor = static_cast<float>(std::sqrt(size_.width));
    const Value x =
        nn::scale(embedding, nn::embed(embedding, tokens.ids, table), rounded_to(scope.precision(), factor));

    const nn::Norm norm{offset_rms_norm, size_.norm_epsilon};
    const nn::Linear output = nn::branch_output(size_, nn::Bias::kWithout);
    const nn::FeedForward gated{
        .hidden = size_.feed_forward, .activation = nn::FeedForward::Activation::kGeGlu, .output = output};
    const auto feed_forward = [&](const Scope& at, Value input) { return norm(at / "post_norm", gated(at, input)); };
    nn::ResidualStream stream(scope, nn::dropout(embedding / "dropout", x, size_.dropout), {.dropout = size_.dropout});
    for (int64_t layer = 0; layer < size_.layers; ++layer) {
      const nn::Attention& options = (layer + 1) % global_every_ == 0 ? global : local;
      const auto attention = [&](const Scope& at, Value input) {
        const Value projected = nn::project_qkv(at, input, heads_, nn::Bias::kWithout);
        const nn::Qkv qkv = nn::Qkv::packed(nn::normalize_queries_and_keys(at, projected, heads_, norm));
        return norm(at / "post_norm", nn::attention_branch(at, qkv, options, output));
      };
      nn::add_block(nn::block_of(scope, layer), stream, norm,
                    {{"attention", attention}, {"feed_forward", feed_forward}});
    }
    const Value hidden = norm(scope / "final_norm", stream.sum(scope));
    return {hidden, tied_ ? table : nn::output_table(scope, *vocabulary, size_.width)};
  }

 private:
  nn::TransformerSize size_;
  nn::Heads heads_;
  nn::Rope rope_;
  nn::Rope local_rope_;
  int64_t window_;
  int64_t global_every_;
  int64_t score_width_;
  double attention_dropout_;
  bool tied_;
};

using Json = HubForm::Json;

Json layer_types(int64_t layers, int64_t global_every) {
  Json types = Json::array();
  for (int64_t number = 1; number <= layers; ++number)
    types.push_back(number % global_every == 0 ? "full_attention" : "sliding_attention");
  return types;
}

/// transformers 5 has the rotary settings of each type of layer under rope_parameters.
void import_layers(const Json& config, Json& model) {
  const Json by_type = value_of(config, "rope_parameters", Json::object());
  Json global{{"rope_theta", value_of(config, "rope_theta", 1e6)},
              {"rope_parameters", value_of(by_type, "full_attention", Json::object())}};
  global["rope_parameters"].update(value_of(config, "rope_scaling", Json::object()));
  import_rope(global, model);
  const Json local = value_of(by_type, "sliding_attention", Json::object());
  require(local, "rope_type", "default");
  model["local_rope_base"] = value_of(local, "rope_theta", value_of(config, "rope_local_base_freq", 1e4));

  const Json types = value_of(config, "layer_types", {});
  model["global_every"] = value_of(config, "sliding_window_pattern", 6);
  if (types.is_null()) return;
  model["global_every"] = std::find(types.begin(), types.end(), "full_attention") - types.begin() + 1;
  if (types != layer_types(std::ssize(types), model["global_every"]))
    refuse("layer_types must have full_attention at even intervals, and sliding_attention elsewhere");
}

void export_layers(const Json& model, Json& config) {
  export_rope(model, config);
  config["rope_local_base_freq"] = model.at("local_rope_base");
  config["sliding_window_pattern"] = model.at("global_every");
  config["layer_types"] = layer_types(model.at("layers"), model.at("global_every"));
}

std::vector<HubForm> hub_forms() {
  HubForm form = rotary_decoder_form("gemma3_text", "Gemma3ForCausalLM", {});
  form.keys = {{"layers", "num_hidden_layers", 26},
               {"heads", "num_attention_heads", 8},
               {"kv_heads", "num_key_value_heads", 4},
               {"head_width", "head_dim", 256},
               {"width", "hidden_size", 2304},
               {"feed_forward", "intermediate_size", 9216},
               {"max_context", "max_position_embeddings", 131072},
               {"vocabulary", "vocab_size", 262208},
               {"norm_epsilon", "rms_norm_eps", 1e-6},
               {"local_window", "sliding_window", 4096},
               {"score_width", "query_pre_attn_scalar", 256},
               {"tie_embeddings", "tie_word_embeddings", true}};
  form.required = {{"hidden_activation", {"gelu_pytorch_tanh"}},
                   {"attention_bias", {false}},
                   {"use_bidirectional_attention", {false}},
                   {"final_logit_softcapping", {nullptr}}};
  // The first row that matches a name decides.
  form.tensors.insert(form.tensors.begin(),
                      {{"block#.attention.query_norm", "model.layers.#.self_attn.q_norm"},
                       {"block#.attention.key_norm", "model.layers.#.self_attn.k_norm"},
                       {"block#.attention.post_norm", "model.layers.#.post_attention_layernorm"},
                       {"block#.feed_forward.norm", "model.layers.#.pre_feedforward_layernorm"},
                       {"block#.feed_forward.post_norm", "model.layers.#.post_feedforward_layernorm"}});
  form.normalize = nullptr;
  form.import_more = import_layers;
  form.export_more = export_layers;
  return {form};
}

}  // namespace

Family family() { return Family::of<Gemma3>("gemma3", hub_forms); }

}  // namespace lockstep::models::gemma3
