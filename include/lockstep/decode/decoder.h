#pragma once

#include "lockstep/decode/decoding_plan.h"
#include "lockstep/decode/search.h"
#include "lockstep/runtime/executor.h"

namespace lockstep {

/// Runs a DecodingPlan, which must outlive the decoder. For a translator, a sequence begins with its source.
class Decoder final : public Continuer {
 public:
  using ReadWeight = std::function<std::vector<float>(const State& weight)>;

  /// Allocates the memory, and leaves the weights to load().
  Decoder(const DecodingPlan& plan, Backend& backend);
  Decoder(const DecodingPlan& plan, Backend& backend, const ReadWeight& read) : Decoder(plan, backend) { load(read); }

  /// Reads and uploads one weight after another.
  void load(const ReadWeight& read);

  int64_t sequences() const override { return plan_.options.sequences; }
  void begin(int64_t sequence, std::span<const Token> tokens) override;
  /// Keeps the first `kept` tokens of a sequence, and appends these. Not for a translator.
  void continue_after(int64_t sequence, int64_t kept, std::span<const Token> tokens);
  void fork(std::span<const int64_t> parents) override;
  /// Fails if a logit is not finite.
  void step(std::span<const Token> tokens) override;
  std::span<const float> logits(int64_t sequence) const override;

 private:
  struct Position {
    std::int32_t sequence = -1;  // -1 marks padding.
    std::int32_t position = 0;
  };

  Position append(int64_t sequence);
  void send(const std::string& name, std::span<const std::int32_t> values);
  void send(const PositionStates& names, std::span<const Position> rows);

  const DecodingPlan& plan_;
  Backend& backend_;
  Executor executor_;
  std::vector<std::unique_ptr<Executable>> prefills_;
  std::unique_ptr<Executable> step_;
  std::vector<std::int32_t> lengths_;
  std::vector<std::int32_t> owners_;   // See ops::CachedAttention.
  std::vector<Position> source_ends_;  // By sequence.
  std::vector<float> logits_;
};

}  // namespace lockstep
