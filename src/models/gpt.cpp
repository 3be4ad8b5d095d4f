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
    const nn::Norm norm{nn::layer_norm, size_.norm_epsilon};
    const nn::Linear output = nn::branch_output(size_, nn::Bias::kWith);
    const nn::Attention options{
        .heads = heads, .causal = true, .dropout = attention_dropout_, .decoding = tokens.decoding};
    const auto attention = [&](const Scope& at, Value input) {
      return nn::attention_branch(at, nn::Qkv::packed(nn::project_qkv(at, input, heads, nn::Bias::kWith)), options,
                                  output);
    };
    const nn::FeedForward feed_forward{.hidden = size_.feed_forward, .output = output};
    nn::ResidualStream stream(scope, x, {.dropout = size_.dropout});
    for (int64_t layer = 0; layer < size_.layers; ++layer) {
      nn::add_block(nn::block_of(scope, layer), stream, norm,
                    {{"attention", attention}, {"feed_forward", feed_forward}});
    }
    x = norm(scope / "final_norm", stream.sum(scope));
    return {x, tied_ ? table : nn::output_table(scope, *vocabulary, size_.width)};
  }

 private:
  nn::TransformerSize size_;
  double attention_dropout_;
  bool tied_;
};

/// transformers accepts its usual key names as aliases of GPT-2's own, and an alias takes precedence.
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
