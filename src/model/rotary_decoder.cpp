#include "lockstep/model/rotary_decoder.h"

namespace lockstep {

RotaryDecoder::RotaryDecoder(Keys& keys, double usual_rope_base, double usual_norm_epsilon)
    : TextDecoder(keys),
      size_(read_transformer_size(keys, {.gated = true, .norm_epsilon = usual_norm_epsilon})),
      heads_(read_rotary_heads(keys, size_)),
      rope_(read_rope(keys, usual_rope_base)),
      attention_dropout_(read_attention_dropout(keys)),
      tied_(read_tying(keys)) {}

nn::Readout RotaryDecoder::forward(const Scope& scope, const nn::Tokens& tokens) const {
  const Scope embedding = scope / "embedding";
  const Value table = nn::token_table(scope, vocabulary.value(), size_.width);
  const Value angles = nn::rotary_angles(embedding, tokens.positions(embedding), rope_, heads_.width);
  Value x = nn::dropout(embedding / "dropout", nn::embed(embedding, tokens.ids, table), size_.dropout);

  const auto norm = [&](const Scope& at, Value input) { return nn::rms_norm(at, input, size_.norm_epsilon); };
  const auto attention = [&](const Scope& at, Value input) {
    const Value qkv = queries_keys_values(at, norm(at / "norm", input));
    const nn::Attention options{
        .heads = heads_, .causal = true, .dropout = attention_dropout_, .angles = angles, .decoding = tokens.decoding};
    return nn::project_back(at, nn::attend(at, qkv, options), size_, nn::Bias::kWithout);
  };
  const auto feed_forward = [&](const Scope& at, Value input) {
    return nn::gated_mlp(at, norm(at / "norm", input), size_);
  };
  x = norm(scope / "final_norm", nn::blocks(scope, x, size_, attention, feed_forward));
  return {x, tied_ ? table : nn::output_table(scope, *vocabulary, size_.width)};
}

}  // namespace lockstep
