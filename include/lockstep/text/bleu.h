#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <string>

namespace lockstep {

/// Corpus BLEU (Papineni et al. 2002) as sacrebleu computes it by default: one reference, case-sensitive, mteval-v13a
/// tokenization, and exponential smoothing.
class Bleu {
 public:
  void add(const std::string& translation, const std::string& reference);

  /// The score, from 0 to 100.
  double score() const;

  /// The sufficient statistics. Summing those of several Bleu objects combines their corpora.
  std::span<std::int64_t> counts() { return counts_; }

 private:
  static constexpr int kLongest = 4;
  // The matching n-grams for n = 1 to 4, then the total n-grams for n = 1 to 4, then the references' word count.
  std::array<std::int64_t, 2 * kLongest + 1> counts_{};
};

}  // namespace lockstep
