// The GPT of modded-nanogpt's speed records (Jordan et al. 2024): rotary positions, RMS norms without gains, also on
// each head's queries and keys, squared ReLU, branches and an untied head that start at zero, and capped logits.

#include "lockstep/model/family.h"

namespace lockstep::models::modern_gpt {
namespace {

float read_logit_cap(Keys& keys) {
  keys.null_is_zero("logit_cap");
  const double cap = keys.real({"logit_cap", "Each logit z becomes cap x tanh(z / cap). 0: no cap"}, 30);
  if (cap > 0 && cap < 1) refuse("{} must be 0, or at least 1, got {}", keys.placed_name("logit_cap"), cap);
  return static_cast<float>(cap);
}

class ModernGpt final : public TextDecoder {
 public:
  explicit ModernGpt(Keys& keys)
      : TextDecoder(keys),
        size_(read_transformer_size(keys, {.norm_epsilon = 1e-7})),
        heads_(read_rotary_heads(keys, size_)),
        rope_(read_rope(keys, /*usual_base=*/1e4)),
        logit_cap_(read_logit_cap(keys)) {}

  int64_t width() const override { return size_.width; }

  TrainingDefaults training_defaults(bool fine_tunes) const override {
    TrainingDefaults defaults = TextDecoder::training_defaults(fine_tunes);
    defaults.optimizer = "muon";
    return defaults;
  }

  nn::Readout forward(const Scope& scope, const nn::Tokens& tokens) const override {
    const nn::Norm norm{nn::gainless_rms_norm, size_.norm_epsilon};
    const Scope embedding = scope / "embedding";
    const Value table = nn::token_table(scope, vocabulary.value(), size_.width);
    const Value angles = nn::rotary_angles(embedding, tokens.positions(embedding), rope_, heads_.width);
    Value x = norm(embedding / "norm", nn::embed(embedding, tokens.ids, table));
    x = nn::dropout(embedding / "dropout", x, size_.dropout);

    const nn::Linear output{.outputs = size_.width, .init = Init::zeros(), .bias = false};
    const nn::Attention options{.heads = heads_, .causal = true, .angles = angles, .decoding = tokens.decoding};
    const auto attention = [&](const Scope& at, Value input) {
      const Value qkv = nn::project_qkv(at, input, heads_, nn::Bias::kWithout);
      return nn::attention_branch(at, nn::Qkv::packed(nn::normalize_queries_and_keys(at, qkv, heads_, norm)), options,
                                  output);
    };
    const nn::FeedForward feed_forward{
        .hidden = size_.feed_forward, .activation = nn::FeedForward::Activation::kSquaredRelu, .output = output};
    nn::ResidualStream stream(scope, x, {.dropout = size_.dropout});
    for (int64_t layer = 0; layer < size_.layers; ++layer) {
      nn::add_block(nn::block_of(scope, layer), stream, norm,
                    {{"attention", attention}, {"feed_forward", feed_forward}});
    }
    x = norm(scope / "final_norm", stream.sum(scope));
    return {.x = x, .weight = nn::output_table(scope, *vocabulary, size_.width, Init::zeros()), .cap = logit_cap_};
  }

 private:
  nn::TransformerSize size_;
  nn::Heads heads_;
  nn::Rope rope_;
  float logit_cap_;
};

}  // namespace

Family family() { return Family::of<ModernGpt>("modern_gpt"); }

}  // namespace lockstep::models::modern_gpt
