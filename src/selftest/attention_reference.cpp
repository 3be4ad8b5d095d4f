#include "selftest/attention_reference.h"

#include <algorithm>

#include "lockstep/ops/attention.h"
#include "selftest/families.h"

namespace lockstep::selftest {
namespace {

using ops::Attention, ops::AttentionOptions;

/// The inputs of one query head of one sample.
class HeadInputs {
 public:
  /// `index` counts over [N, heads].
  HeadInputs(const Call& call, int64_t index)
      : call_(call),
        options_(call.op<Attention>().options),
        sample_(index / options_.heads),
        head_(index % options_.heads) {
    const bool sorted = call.has(Attention::kOrder);
    const int64_t slots = keys() * (sorted ? call.shape(Attention::kOrder)[1] / options_.heads : 1);
    for (int64_t slot = 0; slot < slots; ++slot) {
      if (slot % keys() % (options_.chunk > 0 ? options_.chunk : keys()) == 0) chunks_.emplace_back();
      chunks_.back().push_back(sorted ? call.integer(Attention::kOrder, index * slots + slot) : slot);
    }
  }

  int64_t queries() const { return call_.shape(Attention::kQueries)[1]; }
  int64_t keys() const { return is_packed() ? queries() : call_.shape(Attention::kKeys)[1]; }
  int64_t depth() const { return call_.node.outputs[Attention::kY].shape().back() / options_.heads; }

  /// A token's query, key or value.
  const Real* vector(Attention::Input part, int64_t token) const {
    int64_t head = part == Attention::kQueries ? head_ : head_ * options_.kv_heads / options_.heads;
    if (is_packed() && part != Attention::kQueries) head += options_.heads;
    if (is_packed() && part == Attention::kValues) head += options_.kv_heads;
    const int slot = is_packed() ? Attention::kQueries : part;
    const Shape& shape = call_.shape(slot);
    return &call_.in[slot][(sample_ * shape[1] + token) * shape[2] + head * depth()];
  }

  /// The keys that a query sees, each as often as the query meets it.
  std::vector<int64_t> keys_seen(int64_t query) const {
    const bool sorted = call_.has(Attention::kOrder);
    const int64_t count = std::ssize(chunks_);
    std::vector<int64_t> seen;
    for (int64_t own = 0; own < count; ++own) {
      if ((options_.chunk > 0 || sorted) && std::ranges::count(chunks_[own], query) == 0) continue;
      for (int64_t other = own - 1; other <= own + (sorted ? 0 : 1); ++other) {
        if (!sorted && (other < 0 || other >= count)) continue;
        std::ranges::copy(chunks_[(other + count) % count], std::back_inserter(seen));
      }
    }
    std::erase_if(seen, [&](int64_t key) { return is_masked(query, key); });
    return seen;
  }

 private:
  bool is_packed() const { return !call_.has(Attention::kKeys); }

  bool is_masked(int64_t query, int64_t key) const {
    const int64_t edge = (sample_ * keys() + key) * queries() + query;
    return (call_.has(Attention::kEdges) && call_.integer(Attention::kEdges, edge) == 0) ||
           (call_.has(Attention::kLengths) && key >= call_.integer(Attention::kLengths, sample_)) ||
           (options_.causal && key > query) || (options_.window > 0 && key <= query - options_.window) ||
           (options_.avoids_self && key == query);
  }

  const Call& call_;
  const AttentionOptions& options_;
  int64_t sample_;
  int64_t head_;
  std::vector<std::vector<int64_t>> chunks_;  // The keys in each chunk of each round.
};

Reals attention_scores(const HeadInputs& head, int64_t query, const std::vector<int64_t>& keys) {
  const int64_t depth = head.depth();
  const Real* left = head.vector(Attention::kQueries, query);
  Reals scores;
  for (const int64_t key : keys) {
    const Real* right = head.vector(Attention::kKeys, key);
    Real product;
    for (int64_t d = 0; d < depth; ++d) product += left[d] * right[d];
    scores.push_back(product / std::sqrt(depth));
  }
  return scores;
}

}  // namespace

void reference_attention(Call& call, const std::vector<bool>& kept) {
  const AttentionOptions& options = call.op<Attention>().options;
  for (int64_t index = 0; index < call.shape(Attention::kQueries)[0] * options.heads; ++index) {
    const HeadInputs head(call, index);
    const int64_t depth = head.depth();
    for (int64_t query = 0; query < head.queries(); ++query) {
      const int64_t row = index * head.queries() + query;
      const int64_t token = index / options.heads * head.queries() + query;
      Real* y = &call.out[Attention::kY][(token * options.heads + index % options.heads) * depth];
      const std::vector<int64_t> keys = head.keys_seen(query);
      if (keys.empty()) {
        call.out[Attention::kLogSumExp][row] = formulas::AttentionGeometry::kSawNothing;
        if (options.avoids_self) std::copy_n(head.vector(Attention::kValues, query), depth, y);
        continue;
      }
      const Reals scores = attention_scores(head, query, keys);
      const Real normalizer = call.out[Attention::kLogSumExp][row] = log_sum_exp(scores);
      for (std::size_t seen = 0; seen < keys.size(); ++seen) {
        if (!kept.empty() && !kept[row * head.keys() + keys[seen]]) continue;
        const Real weight = exp(scores[seen] - normalizer) / (1.0 - options.dropout);
        const Real* value = head.vector(Attention::kValues, keys[seen]);
        for (int64_t d = 0; d < depth; ++d) y[d] += weight * value[d];
      }
    }
  }
}

}  // namespace lockstep::selftest
