#include "saved/merge_adapters.h"

#include <vector>

#include "lockstep/formulas/nf4.h"

namespace lockstep {

// A row of the product is summed first, so that the weight is rounded once.
void add_low_rank_product(std::span<float> weight, std::span<const float> b, std::span<const float> a, int rank,
                          float scale) {
  const std::size_t inputs = a.size() / rank;
  std::vector<float> product;
  for (std::size_t row = 0; row < b.size() / rank; ++row) {
    product.assign(inputs, 0);
    for (int inner = 0; inner < rank; ++inner) {
      const float factor = b[row * rank + inner];
      for (std::size_t at = 0; at < inputs; ++at) product[at] += factor * a[inner * inputs + at];
    }
    for (std::size_t at = 0; at < inputs; ++at) weight[row * inputs + at] += scale * product[at];
  }
}

void round_to_nf4(std::span<float> values) {
  using formulas::Nf4Block;
  for (std::size_t first = 0; first < values.size(); first += Nf4Block::kElements) {
    const std::span some = values.subspan(first, std::min<std::size_t>(Nf4Block::kElements, values.size() - first));
    const Nf4Block block = Nf4Block::of(some);
    for (int at = 0; at < std::ssize(some); ++at) some[at] = block[at];
  }
}

}  // namespace lockstep
