// GPT-2 (Radford et al. 2019): learned positions, layer norms, and biases throughout.

#include "lockstep/model/family.h"

namespace lockstep::models::gpt {
namespace {

class Gpt final : public TextDecoder {
 public:
  explicit Gpt(Keys& keys)
      : TextDecoder(keys),
        size_(read_transformer_size(keys)),
        attention_dropout_(read_attention_dropout(keys)),
        tied_(read_tying(keys)) {}

  int64_t width() const override { return size_.width; }

  nn::Readout forward(const Scope& scope, const nn::Tokens& tokens) const override {
    const Scope embedding = scope / "embedding";
    const Value table = nn::token_table(scope, vocabulary.value(), size_.width);
    const Value positions = tokens.positions(embedding);
    Value x = nn::add_positions(embedding, nn::embed(embedding, tokens.ids, table), positions, max_context);
    x = nn::dropout(embedding / "dropout", x, size_.dropout);

    const nn::Heads heads{.queries = size_.heads, .width = size_.width / size_.heads};
    const auto attention = [&](const Scope& at, Value input) {
      const Value qkv = nn::project_qkv(at, norm(at / "norm", input), heads, nn::Bias::kWith);
      const Value mixed = nn::attend(
          at, qkv, {.heads = heads, .causal = true, .dropout = attention_dropout_, .decoding = tokens.decoding});
      return nn::project_back(at, mixed, size_, nn::Bias::kWith);
    };
    const auto feed_forward = [&](const Scope& at, Value input) {
      return nn::mlp(at, norm(at / "norm", input), size_, nn::Gelu::kTanh);
    };
    x = norm(scope / "final_norm", nn::blocks(scope, x, size_, attention, feed_forward));
    return {x, tied_ ? table : nn::output_table(scope, *vocabulary, size_.width)};
  }

 private:
  Value norm(const Scope& scope, Value x) const { return nn::layer_norm(scope, x, size_.norm_epsilon); }

  nn::TransformerSize size_;
  double attention_dropout_;
  bool tied_;
};

/// transformers takes the usual names for GPT-2's own, and lets them win.
void resolve_aliases(HubForm::Json& config) {
  for (const auto& [alias, key] : {std::pair{"hidden_size", "n_embd"},
                                   {"max_position_embeddings", "n_positions"},
                                   {"num_attention_heads", "n_head"},
                                   {"num_hidden_layers", "n_layer"}}) {
    if (config.contains(alias)) config[key] = config[alias];
  }
}

std::vector<HubForm> hub_forms() {
  constexpr auto kTransposed = HubForm::TensorPair::Layout::kTransposed;
  return {{.model_type = "gpt2",
           .architecture = "GPT2LMHeadModel",
           .keys = {{"layers", "n_layer", 12},
                    {"heads", "n_head", 12},
                    {"width", "n_embd", 768},
                    {"feed_forward", "n_inner"},
                    {"max_context", "n_positions", 1024},
                    {"vocabulary", "vocab_size", 50257},
                    {"norm_epsilon", "layer_norm_epsilon", 1e-5},
                    {"tie_embeddings", "tie_word_embeddings", true}},
           .exported_keys = {{"max_context", "n_ctx"},  // For the converter to GGUF.
                             {"dropout", "embd_pdrop"},
                             {"dropout", "resid_pdrop"},
                             {"attention_dropout", "attn_pdrop"}},
           .required = {{"activation_function", {"gelu_new", "gelu_pytorch_tanh"}},
                        {"scale_attn_weights", {true}},
                        {"scale_attn_by_inverse_layer_idx", {false}},
                        {"add_cross_attention", {false}}},
           .tensors = {{"embedding.tokens", "transformer.wte.weight"},
                       {"embedding.positions", "transformer.wpe.weight"},
                       {"block#.attention.norm", "transformer.h.#.ln_1"},
                       {"block#.attention.qkv", "transformer.h.#.attn.c_attn", kTransposed},
                       {"block#.attention.output", "transformer.h.#.attn.c_proj", kTransposed},
                       {"block#.feed_forward.norm", "transformer.h.#.ln_2"},
                       {"block#.feed_forward.expand", "transformer.h.#.mlp.c_fc", kTransposed},
                       {"block#.feed_forward.output", "transformer.h.#.mlp.c_proj", kTransposed},
                       {"final_norm", "transformer.ln_f"},
                       {"head", "lm_head"}},
           .unused_tensors = {".attn.bias", ".attn.masked_bias"},
           .normalize = resolve_aliases}};
}

}  // namespace

Family family() { return Family::of<Gpt>("gpt", hub_forms); }

}  // namespace lockstep::models::gpt
