// The Reformer (Kitaev et al. 2020), as transformers defines it: axial positions, local and hashed attention, and two
// reversible streams, which go side by side into a head of its own.

#include <bit>
#include <cmath>

#include "lockstep/model/family.h"
#include "lockstep/ops/tokens.h"

namespace lockstep::models::reformer {
namespace {

/// The positions lie in a grid, and the vectors of a position's row and column stand side by side. So the tables grow
/// with the root of the length.
class AxialPositions {
 public:
  AxialPositions(Keys& keys, int64_t max_context, int64_t width) : width_(width) {
    const auto columns = static_cast<int64_t>(std::bit_ceil(static_cast<std::uint64_t>(std::sqrt(max_context))));
    grid_ =
        keys.integers({"axial_shape", "The rows and columns of a grid with a cell for each position", "nearly square"},
                      {ceil_div(max_context, columns), columns});
    if (const int64_t places = grid_[0] * grid_[1]; places < max_context) {
      refuse("{} has {} places, and the context needs {}; enlarge it, or leave it out", keys.name("axial_shape"),
             places, max_context);
    }
    if (width < 2) refuse("{} must be at least 2 for axial positions", keys.name("width"));
    row_width_ = keys.integer(
        {"axial_row_width", "How much of a position's vector is its row's. It must be below `width`", "`width` / 2"},
        width / 2);
    if (row_width_ >= width)
      refuse("{} must be below {}, got {}", keys.placed_name("axial_row_width"), keys.name("width"), row_width_);
  }

  /// positions i32[N, T] -> [N, T, width]
  Value embed(const Scope& scope, Value positions) const {
    const auto coordinates = scope.emit_all(ops::GridPositions{static_cast<std::int32_t>(grid_[1])}, positions);
    const auto look_up = [&](const char* name, int axis, int64_t width) {
      const Value table =
          nn::parameter(scope / name, {Role::kEmbedding, {grid_[axis], width}, Init::normal(nn::kDeviation)});
      return nn::embed(scope, coordinates[axis], table);
    };
    const Value of_row = look_up("rows", 0, row_width_);
    const Value of_column = look_up("columns", 1, width_ - row_width_);
    return nn::concatenate(scope, {of_row, of_column});
  }

 private:
  int64_t width_;
  std::vector<int64_t> grid_;
  int64_t row_width_ = 0;
};

class Reformer final : public TextDecoder {
 public:
  explicit Reformer(Keys& keys)
      : TextDecoder(keys, /*usual_context=*/1024),
        size_(read_transformer_size(keys)),
        options_(read_sublayers(keys, size_, max_context,
                                {.attention = {"local", "hashed"}, .reversible = true, .feed_forward_chunk = 2048})),
        axial_(keys, max_context, size_.width) {}

  int64_t width() const override { return size_.width; }

  nn::Readout forward(const Scope& scope, const nn::Tokens& tokens) const override {
    const Scope embedding = scope / "embedding";
    const Value table = nn::token_table(scope, vocabulary.value(), size_.width);
    const Value positions = tokens.positions(embedding);
    const Value lengths = embedding.emit(ops::CountTokens{}, tokens.ids);
    const Value of_positions = axial_.embed(embedding / "positions", positions);
    Value x = nn::dropout(embedding / "dropout", nn::embed(embedding, tokens.ids, table, of_positions), size_.dropout);

    const nn::Norm norm{nn::layer_norm, size_.norm_epsilon};
    const nn::FeedForward feed_forward{.hidden = size_.feed_forward,
                                       .output = nn::branch_output(size_, nn::Bias::kWith)};
    nn::ResidualStream stream(embedding, x, {.dropout = size_.dropout, .reversible = options_.reversible});
    for (int64_t layer = 0; layer < size_.layers; ++layer) {
      nn::Attention options = options_.attention_in(layer);
      options.causal = true;
      options.lengths = lengths;
      options.decoding = tokens.decoding;
      const auto attention = [&](const Scope& at, Value input) {
        return nn::attention_branch(at, nn::project_apart(at, input, options), options,
                                    nn::branch_output(size_, nn::Bias::kWithout));
      };
      nn::add_block(nn::block_of(scope, layer), stream, norm,
                    {{"attention", attention}, {"feed_forward", feed_forward, options_.feed_forward_chunk}});
    }

    x = norm(scope / "final_norm", stream.side_by_side(scope / "final_norm"));
    const Value weight = nn::output_table(scope, *vocabulary, x.shape().back());
    return {x, weight,
            nn::parameter(scope / "head" / "bias", {.role = Role::kBias,
                                                    .shape = {*vocabulary},
                                                    .storage_shape = Shape{weight.shape()[0]},
                                                    .traits = {.is_head = true, .has_token_rows = true}})};
  }

 private:
  nn::TransformerSize size_;
  SublayerOptions options_;
  AxialPositions axial_;
};

}  // namespace

Family family() { return Family::of<Reformer>("reformer"); }

}  // namespace lockstep::models::reformer
