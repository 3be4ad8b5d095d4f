#include "lockstep/train/training.h"

#include "lockstep/core/log.h"
#include "lockstep/core/stopwatch.h"
#include "lockstep/core/units.h"
#include "lockstep/report/progress.h"
#include "lockstep/train/run_folder.h"
#include "lockstep/train/weights.h"

namespace lockstep {
namespace {

/// After this many steps in a row with a loss or gradient that is not finite, the run has diverged.
constexpr int64_t kMaxSkipsInARow = 5;

bool is_due(int64_t step, int64_t interval) { return interval > 0 && step % interval == 0; }

/// One launch of a run, on one rank.
class TrainingRun {
 public:
  TrainingRun(const Machine& machine, const Config& config, const TrainingOptions& options)
      : machine_(machine),
        cluster_(machine.cluster),
        task_(load_task(machine, config)),
        schedule_(task_.schedule),
        last_step_(std::min(schedule_.total_steps(), options.stop_after.value_or(schedule_.total_steps()))) {
    // Nothing in the run folder changes until nothing else can be refused.
    const StartingPoint start = find_starting_point(cluster_, task_.config, options.resume);
    step_ = start.steps_done;
    plan_ = plan_to_fit(machine, task_, Purpose::kTraining, start.micro_batch_size);
    cluster_.on_root([&] {
      if (start.checkpoint) check_architecture(*start.checkpoint, plan_);
    });
    if (step_ < last_step_) replica_ = allocate_replica(machine, task_, plan_);
    cluster_.on_root([&] { open_folder(options.resume == ResumePolicy::kNever); });

    if (!replica_) {
      log::info("nothing to do: the run is already at step {}", step_);
    } else if (start.resumed) {
      log::info("resuming from step {}", step_);
      restore_weights(*replica_, cluster_, start.checkpoint.get());
      replica_->seek(start.data_position);
    } else {
      initialize_weights(*replica_, cluster_, task_.config.train.seed);
    }
  }

  Record run() {
    try {
      if (replica_) loop();
    } catch (const std::exception& error) {
      record_failure(error);
      throw;
    }
    Record result = summary(step_ >= schedule_.total_steps() ? "completed" : "stopped");
    cluster_.on_root([&] {
      if (folder_) folder_->write_summary(result);
    });
    return result;
  }

 private:
  void open_folder(bool fresh) {
    if (!task_.config.output_dir) return;
    folder_.emplace(*task_.config.output_dir, task_.config, step_, fresh);
    last_evaluation_ = folder_->metrics().earlier_evaluation();
  }

  void loop() {
    const Config& config = task_.config;
    progress_.emplace(step_, schedule_.total_steps(), Cluster::launched());
    since_save_.restart();
    while (step_ < last_step_) {
      const Stopwatch step_time;
      replica_->step(schedule_.learning_rate(step_ + 1));
      progress_->advance(++step_);

      const bool is_final = step_ == schedule_.total_steps();
      const bool logs = is_final || is_due(step_, config.train.log_every);
      const bool evaluates = task_.data.eval && (is_final || is_due(step_, config.train.eval_every));
      const bool saves = config.output_dir && save_is_due();
      const std::optional outcome = logs || evaluates || saves ? std::optional(replica_->last_step()) : std::nullopt;
      unlogged_seconds_ += step_time.seconds();
      ++unlogged_steps_;

      if (logs) log_step(*outcome);
      if (outcome) check_divergence(*outcome);
      if (evaluates) evaluate();
      if (saves) save();
    }
    progress_->note(fmt::format("{} at step {} after {}{}", step_ == schedule_.total_steps() ? "completed" : "stopped",
                                step_, format_duration(since_start_.seconds()),
                                config.output_dir ? "; the model is in " + config.output_dir->string() : ""));
  }

  bool save_is_due() const {
    const CheckpointConfig& config = task_.config.checkpoint;
    if (step_ == last_step_ || is_due(step_, config.every_steps)) return true;
    // Clocks differ, so rank 0's decides.
    return config.every_minutes > 0 && cluster_.broadcast_flag(since_save_.seconds() >= 60 * config.every_minutes);
  }

  void log_step(const StepOutcome& outcome) {
    const double rate = static_cast<double>(std::exchange(unlogged_steps_, 0) * task_.config.train.batch_size) /
                        std::exchange(unlogged_seconds_, 0);
    const double learning_rate = schedule_.learning_rate(step_);
    Record record{{"step", step_},
                  {"split", "train"},
                  {"loss", outcome.loss},
                  {"learning_rate", learning_rate},
                  {"gradient_norm", outcome.gradient_norm},
                  {"samples_per_second", rate}};
    if (task_.tokens_per_sample > 0)
      record.add("tokens_per_second", rate * static_cast<double>(task_.tokens_per_sample));
    append(record);
    progress_->report({{"loss", outcome.loss}, {"lr", learning_rate}, {"samples/s", rate}});
    last_loss_ = outcome.loss;
  }

  void check_divergence(const StepOutcome& outcome) {
    if (outcome.skips_in_a_row == 0) return;
    if (outcome.skips_in_a_row < kMaxSkipsInARow && step_ < schedule_.total_steps()) {
      progress_->note(fmt::format("warning: step {} was skipped: its loss or gradient is not finite", step_));
      return;
    }
    // Every rank has the same outcome, so every rank throws.
    throw SharedError(ExitStatus::kFailed,
                      fmt::format("step {}: training diverged: the loss or gradient has not been finite since step {}; "
                                  "lower optimizer.learning_rate, or set optimizer.clip_norm",
                                  step_, step_ - outcome.skips_in_a_row + 1));
  }

  void evaluate() {
    const Record metrics = replica_->evaluate();
    const Record record = evaluation_record(step_, metrics);
    append(record);
    last_evaluation_ = record.nested();
    progress_->note(fmt::format("step {}/{}  eval  {}", step_, schedule_.total_steps(), metrics.text()));
  }

  void append(const Record& record) {
    cluster_.on_root([&] {
      if (folder_) folder_->metrics().append(record);
    });
  }

  void save() {
    cluster_.on_root([&] {
      const Manifest manifest{step_, replica_->data_position(), plan_.options.micro_batch_size, cluster_.size(),
                              task_.config.resolved};
      folder_->save(manifest, checkpoint_contents(*replica_));
    });
    if (folder_) folder_->prune(task_.config.checkpoint.keep);
    since_save_.restart();
  }

  Record summary(const std::string& status) const {
    const Record::Json null{"null"};
    const std::optional<Path>& folder = task_.config.output_dir;
    return {{"status", status},
            {"step", step_},
            {"ranks", cluster_.size()},
            {"device", machine_.backend.name()},
            {"precision", to_string(plan_.options.precision)},
            {"micro_batch_size", plan_.options.micro_batch_size},
            {"parameters", plan_.parameter_count()},
            {"loss", last_loss_ ? Record::Field(*last_loss_) : null},
            {"eval", last_evaluation_.value_or(null)},
            {"wall_time", since_start_.seconds()},
            {"output_dir", folder ? Record::Field(folder->string()) : null}};
  }

  void record_failure(const std::exception& cause) const {
    try {
      if (folder_) folder_->write_summary(summary("failed").add("error", cause.what()));
    } catch (const std::exception&) {
      // The cause may well be this disk, and the cause is what the user needs to hear.
    }
  }

  const Stopwatch since_start_;
  const Machine& machine_;
  const Cluster& cluster_;
  const Task task_;
  const Schedule& schedule_;
  const int64_t last_step_;  // Of this launch.
  JobPlan plan_;
  std::unique_ptr<Replica> replica_;  // Null if there is nothing to do.
  std::optional<RunFolder> folder_;   // On rank 0, if the run has one.
  std::optional<Progress> progress_;

  int64_t step_ = 0;  // The last one done.
  Stopwatch since_save_;
  int64_t unlogged_steps_ = 0;
  double unlogged_seconds_ = 0;
  std::optional<double> last_loss_;
  std::optional<Record::Json> last_evaluation_;
};

}  // namespace

Record train(const Machine& machine, const Config& config, const TrainingOptions& options) {
  return TrainingRun(machine, config, options).run();
}

Record evaluation_record(int64_t step, const Record& metrics) {
  return Record{{"step", step}, {"split", "eval"}}.add(metrics);
}

}  // namespace lockstep
