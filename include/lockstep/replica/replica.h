#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <utility>

#include "lockstep/cluster/cluster.h"
#include "lockstep/data/batch_stream.h"
#include "lockstep/plan/job_plan.h"
#include "lockstep/replica/frozen_originals.h"
#include "lockstep/report/record.h"
#include "lockstep/runtime/executor.h"

namespace lockstep {

/// The last step's results, read from the device. They are the same on all ranks.
struct StepOutcome {
  double loss = 0;
  double gradient_norm = 0;  ///< Before clipping.
  int64_t skips_in_a_row = 0;
  bool empty = false;                ///< Every sample was left out, so there is no loss and no gradient.
  int64_t updates = 0;               ///< The steps so far that were not skipped.
  std::optional<double> loss_scale;  ///< In f16, for the next step.
};

/// The op under which a timed step lists its waits for a micro-batch.
constexpr const char* kWaitForData = "wait_for_data";

struct ReplicaOptions {
  int loader_threads = 1;
  bool poison_dead_memory = false;  ///< See Executor.
};

/// One rank's copy or share of the model, with its programs loaded. All ranks make the same calls in the same order.
class Replica {
 public:
  /// Allocates the memory. The functions of weights.h fill in the weights. The arguments must outlive the replica.
  Replica(const Task& task, const JobPlan& plan, Backend& backend, const Cluster& cluster,
          const ReplicaOptions& options = {});

  const JobPlan& plan() const { return plan_; }
  Executor& executor() { return executor_; }
  /// Empty unless this rank saves checkpoints. Set it before the weights are loaded.
  std::optional<FrozenOriginals>& frozen_originals() { return frozen_originals_; }
  /// Updates the working copies. Call it after writing the master weights.
  void round_weights() { round_weights_->run(); }

  /// The position in the phase's stream of samples at which the next step begins.
  int64_t data_position() const { return data_position_; }
  void seek(int64_t phase, int64_t data_position);

  /// Goes on to the start of the next phase's data, with the optimizer as it was before the first step.
  void begin_next_phase();

  /// Trains on the next batch. It need not wait for the device, unless it is to append each launch's time to `times`.
  /// `before_update` may read the results of the last micro-batch's programs. If any rank cannot read its samples, all
  /// throw a SharedError before the update, and the model is as it was.
  void step(double learning_rate, std::vector<LaunchTime>* times = nullptr,
            const std::function<void(const LengthBucketPrograms&)>& before_update = {});
  struct Effort {
    double flops = 0;  ///< Padding and recomputing included.
    double seconds_for_data = 0;
  };
  /// The effort of this rank's steps since the last call.
  Effort take_effort() { return std::exchange(effort_, {}); }

  /// last_step() and last_metrics() wait for the device.
  StepOutcome last_step();
  /// The last step's metrics, without its loss.
  MetricSums last_metrics();

  /// Sums the metrics over the samples of a set in one phase, each counted once. Returns nothing if `must_stop`
  /// returns true. All ranks call `must_stop` between micro-batches, and must get the same answer.
  std::optional<MetricSums> evaluate(
      const EvaluationSet& set, int64_t phase = 0, const std::function<bool()>& must_stop = [] { return false; });

  using UseOutput = std::function<void(int64_t sample, std::span<const float> output)>;
  /// Gives rank 0 the evaluation program's last result for each sample that can be read, in order. That is the output
  /// of the plan's layer, if it has one. Returns false if `must_stop` has cut it short.
  bool infer(
      const Dataset& samples, const UseOutput& use, const std::function<bool()>& must_stop = [] { return false; });

  /// What was wrong with each sample that this rank has left out since the last call.
  std::vector<std::string> take_damaged() { return std::exchange(damaged_, {}); }

  /// Runs the last step's micro-batches again, op by op. Returns the first layer with a result that is not finite, on
  /// the lowest rank that has one. It changes no weight.
  std::optional<std::string> find_non_finite_layer();

  /// Checksums of a micro-batch and of its gradients.
  struct Replay {
    std::uint32_t inputs = 0;
    std::uint32_t gradients = 0;
  };
  /// Computes the gradients of the next step's `index`th micro-batch, whichever rank's it is. It changes no weight, and
  /// takes nothing from other ranks but their shares of the weights. It overwrites what last_step() reads.
  Replay replay(int64_t index);

  /// The micro-batches that this rank computes in a step.
  int64_t micro_batches() const { return split_of(task_.config.train.batch_size).micro_batches(); }

 private:
  struct LoadedPrograms {
    std::unique_ptr<Executable> accumulate;
    std::unique_ptr<Executable> accumulate_and_reduce;
    std::unique_ptr<Executable> gather_and_accumulate;
    double flops;
    std::unique_ptr<Executable> replay;  // Loaded when it is first needed.
  };

  std::unique_ptr<Executable> load(const Program& program);
  /// Throws on all ranks if any has a failure. Collective only for data that reads files: other data cannot fail.
  void share_failure(const std::exception_ptr& failure) const;
  BatchSplit split_of(int64_t batch_size) const;
  void send(const std::string& name, std::span<const std::byte> bytes);
  /// Copies a micro-batch to the device, and returns `batch`.
  const Batch& upload(const Batch& batch);
  /// The checksum of what a replayed program has summed, and of its results.
  std::uint32_t checksum_of_gradients(const Program& replayed);
  /// Adds the losses of the tokens that an evaluation program has just computed to their samples' sums.
  void add_sample_losses(const Program& program, const Batch& batch, std::vector<double>& losses);

  void tally_classes(const Program& program, const Batch& batch, const Dataset& samples, ClassTally& tally);
  /// Gives every rank the tally of all.
  void merge_tallies(ClassTally& tally) const;

  const Task& task_;
  const JobPlan& plan_;
  const Cluster& cluster_;
  int loader_threads_;
  Executor executor_;
  std::vector<LoadedPrograms> length_buckets_;
  std::vector<std::unique_ptr<Executable>> evaluate_;
  std::unique_ptr<Executable> update_;
  std::unique_ptr<Executable> round_weights_;
  int64_t phase_ = 0;
  int64_t data_position_ = 0;
  std::optional<BatchStream> batches_;
  std::vector<std::string> damaged_;
  Effort effort_;
  std::optional<FrozenOriginals> frozen_originals_;
};

}  // namespace lockstep
