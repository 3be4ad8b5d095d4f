#pragma once

#include <cstdint>
#include <deque>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "lockstep/graph/op.h"
#include "lockstep/graph/sharding.h"

namespace lockstep {

/// Every tensor starts at a multiple of this many bytes.
constexpr int64_t kTensorAlignment = 256;

/// How a fresh run fills a tensor.
struct Init {
  enum class Kind : std::uint8_t { kConstant, kNormal, kUniform };
  Kind kind = Kind::kConstant;
  float scale = 0;

  static Init zeros() { return {}; }
  static Init ones() { return {Kind::kConstant, 1}; }
  static Init normal(double deviation) { return {Kind::kNormal, static_cast<float>(deviation)}; }
  /// Between -bound and bound.
  static Init uniform(double bound) { return {Kind::kUniform, static_cast<float>(bound)}; }
};

enum class StateKind : std::uint8_t {
  kParameter,  ///< A weight, in the type that the ParameterPolicy stores it in.
  kStatistic,  ///< Part of the model, but not learned: batch norm's running averages.
  kWorking,    ///< A parameter rounded to the precision of the activations.
  kSum,        ///< A gradient, loss or statistic, summed over the micro-batches and ranks of a step.
  kOptimizer,
  kAverage,    ///< The moving average of a parameter or a statistic.
  kReference,  ///< A parameter as it was when training began, for DPO's reference model.
  kCache,      ///< The key/value cache of decoding.
  kTransfer,   ///< Written or read by the host: the batch, the learning rate, results.
};

/// What a parameter does in its layer, which decides its precision and whether it decays.
enum class Role : std::uint8_t { kWeight, kEmbedding, kGain, kBias };

constexpr bool is_matrix(Role role) { return role == Role::kWeight || role == Role::kEmbedding; }

/// What loading a pretrained model, exporting and the optimizer must know of a parameter.
struct Traits {
  bool is_head = false;         ///< Maps to the outputs, so fine-tuning reinitializes it if it does not fit.
  bool is_adapter = false;      ///< Is added to a pretrained model, and is initialized if that model lacks it.
  bool has_token_rows = false;  ///< Has a row for each token, and grows with the vocabulary.
  /// The row counts of the layers that the parameter concatenates, such as queries, keys and values. Empty: equal
  /// parts, if any.
  std::vector<int64_t> parts;

  /// Set for LoRA's A or B, which together add to some rows of a weight.
  struct LowRank {
    std::string weight;
    int part = 0;
    int64_t first_row = 0;
    bool is_a = false;
  };
  std::optional<LowRank> low_rank;
  /// Set for a table of positions that has the class token's row, and then a row for each patch of an image.
  struct PatchGrid {
    int64_t patch = 0;
    int64_t rows = 0;
    int64_t columns = 0;

    bool operator==(const PatchGrid&) const = default;
  };
  std::optional<PatchGrid> grid;
  bool has_adapters = false;  ///< The weight's layer adds LoRA's term to its product.
};

/// The elements from `begin` up to `end` of a flattened tensor.
struct ElementRange {
  int64_t begin = 0;
  int64_t end = 0;
};

/// A named tensor that outlives the programs that use it.
struct State {
  std::string name;
  StateKind kind = StateKind::kTransfer;
  TensorType type;  ///< Of the whole tensor. Elements outside `logical_shape` are padding, and stay zero.
  Shape logical_shape = type.shape;
  Init init;
  Role role = Role::kWeight;
  bool trainable = false;
  bool is_of_base = false;  ///< It is read from the pretrained model, and is in no checkpoint.
  Traits traits;
  int depth = 0;       ///< 0 before the model's first block, b in block b (from 1), and b + 1 after it.
  Share share;         ///< The part that this rank holds. A sharded tensor may be padded only along its first axis.
  int64_t offset = 0;  ///< The offset in the persistent block, which StateTable sets.

  TensorType logical_type() const { return {type.dtype, logical_shape}; }
  bool is_sharded() const { return share.count > 1; }
  /// What lies in this rank's memory: `type`, or for a sharded state [1, the share's length], padded with zeros.
  TensorType stored_type() const;
  /// The logical elements that the holder of a share has. The last shares of a small tensor are empty.
  ElementRange elements_of_share(int index) const;
  ElementRange own_elements() const { return elements_of_share(share.index); }
  /// Whether the state is part of a saved model.
  bool is_of_model() const { return kind == StateKind::kParameter || kind == StateKind::kStatistic; }
  /// Whether the state is part of a checkpoint, and its type there.
  bool is_saved() const {
    using enum StateKind;
    return is_of_model() ? !is_of_base : kind == kOptimizer || kind == kAverage || kind == kReference;
  }
  TensorType saved_type() const { return holds_reals() ? f32(logical_shape) : logical_type(); }
  /// Whether `type` is ops::nf4_blocks() of the logical elements.
  bool is_nf4() const { return kind == StateKind::kParameter && type.dtype == DType::kU8; }
  bool holds_reals() const { return is_floating(type.dtype) || is_nf4(); }
};

/// The layout of the persistent block, shared by all programs. States lie in the order in which they are declared.
class StateTable {
 public:
  /// Adds a state, or returns the one of that name, which must have the same type. References stay valid.
  const State& declare(State state);
  /// The state of this name, or null if there is none.
  const State* find(const std::string& name) const;
  const State& at(const std::string& name) const;
  /// The state that evaluation reads for a parameter or a statistic: its moving average if it has one, or else itself.
  const State& evaluated(const std::string& name) const;

  auto begin() const { return states_.begin(); }
  auto end() const { return states_.end(); }
  int64_t bytes() const { return bytes_; }
  /// The bytes of the states of one kind, with their alignment.
  int64_t bytes_of(StateKind kind) const;

 private:
  std::deque<State> states_;
  std::map<std::string, std::size_t> index_;
  int64_t bytes_ = 0;
};

/// The name of a parameter's kWorking copy.
inline std::string working_name(const std::string& parameter) { return parameter + ".working"; }
/// The name of a parameter's or a statistic's kAverage.
inline std::string average_name(const std::string& tensor) { return tensor + ".average"; }

inline std::string reference_name(const std::string& parameter) { return parameter + ".reference"; }

/// Persistent bytes as they are at this point of the schedule. It may span several neighbouring states.
struct StateRef {
  static constexpr std::string_view kName = "state";
  enum Input { kInputs };

  int64_t offset = 0;
  TensorType type;

  Types infer(const InputTypes& /*in*/) const { return {type}; }
};

/// Stands for the whole of a sharded weight, in the type that its layer computes with, until gather_weights() replaces
/// it.
struct ShardedRef {
  static constexpr std::string_view kName = "sharded_state";
  enum Input { kInputs };

  const State* source = nullptr;
  DType dtype = DType::kF32;

  Types infer(const InputTypes& /*in*/) const { return {{dtype, source->type.shape}}; }
};

}  // namespace lockstep
