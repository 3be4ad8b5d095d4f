#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <string>

namespace lockstep {

/// Corpus BLEU (Papineni et al. 2002) as sacrebleu computes it by default: one reference, letter case kept, the words
/// of mteval-v13a, and exponential smoothing.
class Bleu {
 public:
  void add(const std::string& translation, const std::string& reference);

  /// From 0 to 100.
  double score() const;

  /// All that it knows. Summing these over several joins their sentences.
  std::span<std::int64_t> counts() { return counts_; }

 private:
  static constexpr int kLongest = 4;
  // For each length the n-grams that match, then for each length all n-grams, then the references' words.
  std::array<std::int64_t, 2 * kLongest + 1> counts_{};
};

}  // namespace lockstep
