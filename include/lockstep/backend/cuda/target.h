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
  bool tf32 = false;          ///< Lets f32 convolutions and matrix products round their operands to 11 bits.
  bool deterministic = true;  ///< Only engines whose results repeat.
  bool autotune = true;       ///< Else the libraries' first suggestion.
  bool graphs = true;         ///< Else launch by launch, waiting for each, so that a fault names its layer.
  double timeout_seconds = 300;
  int64_t staging_bytes = 64 * kMebibyte;  ///< Of each of the two buffers between host and device.
};

/// Plans for a card without needing one, or any of NVIDIA's libraries.
class CardTarget final : public Target {
 public:
  CardTarget(Card card, const Options& options) : card_(std::move(card)), options_(options) {}

  std::string name() const override { return "cuda"; }
  std::string description() const override;
  bool prefers_bf16() const override;
  double peak_flops(DType precision) const override;
  bool has_own_memory() const override { return true; }
  int64_t workspace_bytes(const Node& node) const override;
  int64_t reserve_bytes() const override;

  const Card& card() const { return card_; }
  const Options& options() const { return options_; }

 private:
  Card card_;
  Options options_;
};

}  // namespace lockstep::cuda
