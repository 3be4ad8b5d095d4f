#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "lockstep/compile/program.h"
#include "lockstep/decode/decoding_plan.h"
#include "lockstep/graph/memory_item.h"
#include "lockstep/graph/scope.h"
#include "lockstep/report/record.h"
#include "lockstep/tasks/task.h"

namespace lockstep {

/// The names of the states that sum a step's loss, and its count of samples or tokens.
inline const std::string kStepLoss = "step.loss";
inline const std::string kStepCount = "step.count";

/// The state in which a step sums a metric.
inline std::string step_metric_name(const std::string& metric) { return "step.metric." + metric; }

enum class Purpose : std::uint8_t { kTraining, kEvaluation };

struct PlanOptions {
  Purpose purpose = Purpose::kTraining;
  int ranks = 1;
  int rank = 0;
  int ranks_on_host = 1;  ///< The ranks that share a host's memory evenly, including the cost of the snapshots.
  int loader_threads = 1;
  int64_t unforeseen_bytes = 0;  ///< Host memory that loading the data has used beyond Data::memory_bytes.
  int64_t micro_batch_size = 1;
  DType precision = DType::kF32;
  int64_t loss_chunk = 0;  ///< See Builder.
  bool recompute = false;
  bool fusions = false;  ///< See Rewrites.
  Sharding sharding;
  std::string layer;              ///< If set, `evaluate` returns only this layer's output, and no metrics.
  bool debug = false;             ///< The programs are to run op by op. See Executor::load_checked().
  std::vector<std::string> dump;  ///< Globs of the layers whose outputs and gradients the training programs return.

  bool operator==(const PlanOptions&) const = default;
};

/// A node of the forward pass.
struct LayerOutput {
  std::string path;
  std::string op;
  TensorType type;
};

/// The programs for micro-batches of one shape.
struct LengthBucketPrograms {
  Program accumulate;             ///< A micro-batch's forward and backward pass, added to the step's sums.
  Program accumulate_and_reduce;  ///< Runs a rank's last micro-batch, and also starts the all-reduces.
  /// With a sharded optimizer, replaces `accumulate` for a step's first micro-batch, and gathers the working weights.
  Program gather_and_accumulate;
  /// Computes a micro-batch's gradients without those of other ranks, if `accumulate_and_reduce` does not. Its results
  /// stand for the gradients that it does not sum. See Replica::replay().
  Program replay;
  std::vector<std::string> dumped;  ///< The names of the results of `accumulate_and_reduce`.

  const Program& replayed() const { return replay.graph.nodes.empty() ? accumulate_and_reduce : replay; }
};

/// Everything that a rank will run, and where every tensor will lie. A program that is not needed has no nodes.
struct JobPlan {
  PlanOptions options;
  StateTable states;

  std::vector<LengthBucketPrograms> length_buckets;  ///< Most data has only one length bucket.
  /// By the evaluation's length buckets. The results are the count, the sums of the metrics, and then, if a set has
  /// questions, the losses of the rows; or a classifier's logits, and last the features if Task::may_fit_head().
  std::vector<Program> evaluate;
  std::optional<std::size_t> logits_result;
  Program update;                        ///< The only program that changes the model or the optimizer.
  Program round_weights;                 ///< Sets the working weights and averages from the masters.
  std::optional<DecodingPlan> decoding;  ///< The programs that translate, for BLEU.
  /// The parts of the update that only other ranks compute. They never run here, but rank 0 chooses and records the
  /// engines for all ranks.
  Graph updates_of_other_ranks;

  std::vector<std::string> metric_names;       ///< The metrics of evaluation, of which the loss is the first.
  std::vector<std::string> step_metric_names;  ///< The metrics of training, without the loss.
  std::vector<std::string> summed_states;      ///< The states to which a replayed micro-batch adds.

  std::vector<LayerOutput> layers;
  NormGroup norm_group;
  std::string needs_two_rows;  ///< See Builder.
  int64_t arena_bytes = 0;
  std::vector<MemoryItem> memory;  ///< One rank's memory, by category.

  /// The most samples whose statistics batch norm takes together.
  int64_t norm_group_size() const { return options.micro_batch_size * norm_group.ranks; }
  std::vector<const Program*> programs() const;
  /// The graphs of the programs, of decoding, and of the other ranks' updates.
  Graphs graphs() const;
  int64_t total_memory_bytes() const { return total_bytes(memory); }
  /// The size of the tensors that are saved.
  int64_t checkpoint_bytes() const;
  /// The size of the tensors that rank 0 copies to its host's memory, to save them in the background. No rank copies
  /// more.
  int64_t snapshot_bytes(const Config& config) const;
  /// The same for all the ranks of rank 0's host.
  int64_t host_snapshot_bytes(const Config& config) const {
    return snapshot_bytes(config) * std::min(options.sharding.ranks, options.ranks_on_host);
  }
  int64_t parameter_count(bool trainable_only = false) const;
};

/// The categories and their total.
Record memory_record(const std::vector<MemoryItem>& items);

/// Builds, differentiates, fuses, plans and verifies the job's programs. It allocates no tensor.
JobPlan plan_job(const Task& task, const Target& target, const PlanOptions& options);

}  // namespace lockstep
