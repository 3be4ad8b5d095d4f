#include "lockstep/model/rotary_decoder.h"

namespace lockstep {

RotaryDecoder::RotaryDecoder(Keys& keys, double usual_rope_base, double usual_norm_epsilon)
    : TextDecoder(keys),
      size_(read_transformer_size(keys, {.gated = true, .norm_epsilon = usual_norm_epsilon})),
      heads_(read_rotary_heads(keys, size_)),
      rope_(read_rope(keys, usual_rope_base)),
      window_(read_sliding_window(keys)),
      attention_dropout_(read_attention_dropout(keys)),
      tied_(read_tying(keys)) {}

nn::Readout RotaryDecoder::forward(const Scope& scope, const nn::Tokens& tokens) const {
  const Scope embedding = scope / "embedding";
  const Value table = nn::token_table(scope, vocabulary.value(), size_.width);
  const Value angles = nn::rotary_angles(embedding, tokens.positions(embedding), rope_, heads_.width);
  const Value x = nn::dropout(embedding / "dropout", nn::embed(embedding, tokens.ids, table), size_.dropout);

  const nn::Norm norm{nn::rms_norm, size_.norm_epsilon};
  const nn::Linear output = nn::branch_output(size_, nn::Bias::kWithout);
  const nn::Attention options{.heads = heads_,
                              .causal = true,
                              .window = window_.value_or(0),
                              .dropout = attention_dropout_,
                              .angles = angles,
                              .decoding = tokens.decoding};
  const auto attention = [&](const Scope& at, Value input) {
    return nn::attention_branch(at, nn::Qkv::packed(queries_keys_values(at, input)), options, output);
  };
  const nn::FeedForward feed_forward{
      .hidden = size_.feed_forward, .activation = nn::FeedForward::Activation::kSwiGlu, .output = output};
  nn::ResidualStream stream(scope, x, {.dropout = size_.dropout});
  for (int64_t layer = 0; layer < size_.layers; ++layer) {
    nn::add_block(nn::block_of(scope, layer), stream, norm, {{"attention", attention}, {"feed_forward", feed_forward}});
  }
  const Value hidden = norm(scope / "final_norm", stream.sum(scope));
  return {hidden, tied_ ? table : nn::output_table(scope, *vocabulary, size_.width)};
}

}  // namespace lockstep
