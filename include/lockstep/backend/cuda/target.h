#pragma once

#include <algorithm>
#include <string>

#include "lockstep/device/backend.h"

namespace lockstep::cuda {

/// A kind of GPU, or a particular one.
struct Card {
  std::string name;
  int compute_capability = 0;  ///< 90 for sm_90.
  int64_t memory_bytes = 0;
  std::string uuid;

  /// What a job can count on if it has the card to itself: the driver's context and NCCL take the rest.
  int64_t usable_bytes() const { return std::max<int64_t>(0, memory_bytes - 2048 * kMebibyte); }
};

struct Options {
  enum class Attention : std::uint8_t { kAuto, kCudnn, kOwn };

  bool tf32 = false;          ///< Lets f32 convolutions and matrix products round their operands to 11 bits.
  bool deterministic = true;  ///< Allows only engines whose results repeat.
  bool autotune = true;       ///< Times the engines. If false, the libraries' first suggestion is taken.
  /// Replays programs as CUDA graphs. If false, the host waits for each launch, so that a fault names its layer.
  bool graphs = true;
  Attention attention = Attention::kAuto;
  bool registers_memory =
      true;  ///< With several ranks, takes the tensors' memory from NCCL, which can then use it directly.
  double timeout_seconds = 300;
  int64_t staging_bytes = 64 * kMebibyte;  ///< The least size of each of the two buffers between host and device.
  /// cuDNN's deterministic backward pass of attention is cut into pieces whose workspace has at most this size, as far
  /// as one group of heads of one sample allows.
  int64_t attention_piece_bytes = 1024 * kMebibyte;
};

/// A kind of card by its name, such as "h100" or "RTX 4090", or by its memory, such as "24GB". Refuses anything else.
Card described_card(const std::string& text);

/// Plans for a card without needing one, or any of NVIDIA's libraries.
class CardTarget final : public Target {
 public:
  CardTarget(Card card, const Options& options) : card_(std::move(card)), options_(options) {}

  std::string name() const override { return "cuda"; }
  std::string description() const override;
  bool prefers_bf16() const override;
  bool prefers_f16() const override { return card_.compute_capability >= 70; }
  bool has_fp8() const override { return card_.compute_capability >= 89; }
  double peak_flops(DType precision) const override;
  bool has_own_memory() const override { return true; }
  int64_t workspace_bytes(const Node& node) const override;
  int64_t reserve_bytes() const override;
  int64_t reserve_for_uploads(int64_t bytes) const override {
    return 2 * std::max<int64_t>(0, bytes - options_.staging_bytes);
  }
  bool joins_launch(const Op& before, const Op& op) const override;
  double estimated_seconds(const Op& op, const Types& inputs, const Types& outputs) const override;
  ops::Cost cost_of(const Op& op, const Types& inputs, const Types& outputs) const override;
  std::vector<Variant> leaner_variants() const override;

  const Card& card() const { return card_; }
  const Options& options() const { return options_; }

 private:
  Card card_;
  Options options_;
};

}  // namespace lockstep::cuda
