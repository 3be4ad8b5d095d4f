#pragma once

#include "lockstep/config/config.h"
#include "lockstep/decode/search.h"
#include "lockstep/runtime/executor.h"

namespace lockstep {

struct DecodingOptions {
  int64_t sequences = 1;
  int64_t capacity = 1;  ///< The most tokens of a sequence.
  DType precision = DType::kF32;
};

/// A language model's programs for generating, each for a fixed number of tokens. Which of them a token goes through
/// depends on its own prompt alone, and so do its bits.
struct DecodingPlan {
  struct Pass {
    int64_t rows = 0;
    Program program;
  };

  DecodingOptions options;
  int64_t vocabulary = 0;
  StateTable states;
  Pass long_prefill;  ///< These two only fill the caches.
  Pass short_prefill;
  Pass step;  ///< A token of each sequence. Its result is their logits.
  Program round_weights;
  int64_t arena_bytes = 0;
};

DecodingPlan plan_decoding(const LanguageModelConfig& model, const Target& target, const DecodingOptions& options);

/// Runs a plan, which must outlive it.
class Decoder final : public Continuer {
 public:
  using ReadWeight = std::function<std::vector<float>(const std::string& name, const Shape& shape)>;

  Decoder(const DecodingPlan& plan, Backend& backend, const ReadWeight& read);

  int64_t sequences() const override { return plan_.options.sequences; }
  void begin(int64_t sequence, std::span<const Token> tokens) override;
  void fork(std::span<const int64_t> parents) override;
  /// Fails if a logit is not finite.
  void step(std::span<const Token> tokens) override;
  std::span<const float> logits(int64_t sequence) const override;

 private:
  struct Row {
    Token token = 0;
    std::int32_t sequence = -1;  // Padding.
    std::int32_t place = 0;
  };

  Row append(int64_t sequence, Token token);
  void run(Executable& executable, std::span<const Row> rows);

  const DecodingPlan& plan_;
  Executor executor_;
  std::unique_ptr<Executable> long_prefill_;
  std::unique_ptr<Executable> short_prefill_;
  std::unique_ptr<Executable> step_;
  std::vector<std::int32_t> lengths_;
  std::vector<std::int32_t> owners_;  // See ops::CachedAttention.
  std::vector<float> logits_;
};

}  // namespace lockstep
