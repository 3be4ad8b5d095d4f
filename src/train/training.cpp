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

const char* status_at(int64_t step, const Schedule& schedule) {
  return step >= schedule.total_steps() ? "completed" : "stopped";
}

/// All ranks have the same numbers, so all throw this together.
[[noreturn]] void diverged(int64_t step, const std::string& evidence) {
  throw SharedError(
      ExitStatus::kFailed,
      fmt::format("step {}: training diverged: {}; lower optimizer.learning_rate, or set optimizer.clip_norm", step,
                  evidence));
}

/// One launch of a run, on one rank.
class TrainingRun {
 public:
  TrainingRun(const Machine& machine, const Task& task, StartingPoint start, int64_t last_step, bool fresh)
      : machine_(machine),
        cluster_(machine.cluster),
        task_(task),
        schedule_(task.schedule),
        last_step_(last_step),
        plan_(plan_to_fit(machine, task, Purpose::kTraining, start.micro_batch_size)),
        step_(start.steps_done) {
    // Nothing in the run folder changes until nothing else can be refused.
    cluster_.on_root([&] {
      if (start.checkpoint) check_architecture(*start.checkpoint, plan_);
    });
    replica_ = allocate_replica(machine, task_, plan_,
                                start.checkpoint ? start.checkpoint->manifest().engines : EngineChoices{});
    cluster_.on_root([&] { open_folder(fresh); });

    if (step_ > 0) {
      log::info("resuming from step {}", step_);
      restore_weights(*replica_, cluster_, start.checkpoint.get());
      replica_->seek(start.data_position);
    } else {
      initialize_weights(*replica_, cluster_, task_.config.train.seed);
    }
  }

  Record run() {
    try {
      loop();
    } catch (const std::exception& error) {
      record_failure(error);
      throw;
    }
    Record result = summary(status_at(step_, schedule_));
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
    // A run that was stopped, and then shortened to end there, lacks only its final evaluation.
    if (step_ >= schedule_.total_steps() && task_.data.eval &&
        cluster_.broadcast_flag(folder_ && !folder_->metrics().evaluated_at_last_step())) {
      evaluate();
    }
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
      // Weights whose loss is not finite must not push the good checkpoints out.
      if (saves && (outcome->skips_in_a_row == 0 || step_ == last_step_)) save();
    }
    progress_->note(fmt::format("{} at step {} after {}{}", status_at(step_, schedule_), step_,
                                format_duration(since_start_.seconds()),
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
    if (task_.tokens_per_sample > 0) {
      record.add("tokens_per_second", rate * static_cast<double>(task_.tokens_per_sample));
    }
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
    diverged(step_,
             fmt::format("the loss or gradient has not been finite since step {}", step_ - outcome.skips_in_a_row + 1));
  }

  void evaluate() {
    const Record metrics = replica_->evaluate();
    const Record record = evaluation_record(step_, metrics);
    append(record);
    last_evaluation_ = record.nested();
    progress_->note(fmt::format("step {}/{}  eval  {}", step_, schedule_.total_steps(), metrics.text()));
    if (!metrics.is_finite()) diverged(step_, "the evaluation loss is not finite");
  }

  void append(const Record& record) {
    cluster_.on_root([&] {
      if (folder_) folder_->metrics().append(record);
    });
  }

  void save() {
    cluster_.on_root([&] {
      const EngineChoices* engines = machine_.backend.engine_choices();
      const Manifest manifest{
          step_,           replica_->data_position(), plan_.options.micro_batch_size,
          cluster_.size(), task_.config.resolved,     engines != nullptr ? *engines : EngineChoices{}};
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
  const Task& task_;
  const Schedule& schedule_;
  const int64_t last_step_;  // Of this launch.
  const JobPlan plan_;
  std::unique_ptr<Replica> replica_;
  std::optional<RunFolder> folder_;  // On rank 0, if the run has one.
  std::optional<Progress> progress_;

  int64_t step_;  // The last one done.
  Stopwatch since_save_;
  int64_t unlogged_steps_ = 0;
  double unlogged_seconds_ = 0;
  std::optional<double> last_loss_;
  std::optional<Record::Json> last_evaluation_;
};

}  // namespace

std::string train(const Machine& machine, const Config& config, const TrainingOptions& options) {
  const Cluster& cluster = machine.cluster;
  const Task task = load_task(machine, config);
  const int64_t total_steps = task.schedule.total_steps();
  const int64_t last_step = std::min(total_steps, options.stop_after.value_or(total_steps));
  StartingPoint start = find_starting_point(cluster, task.config, options.resume);

  // A run that got this far and said so is left exactly as it is.
  if (start.steps_done >= last_step) {
    const std::string opening =
        fmt::format(R"({{"status": "{}", "step": {},)", status_at(start.steps_done, task.schedule), start.steps_done);
    std::string summary;
    cluster.on_root([&] { summary = read_summary(config.output_dir.value()); });
    if (cluster.broadcast_flag(summary.starts_with(opening) && !start.redefined)) {
      log::info("nothing to do: the run is already at step {}", start.steps_done);
      return summary;
    }
  }
  return TrainingRun(machine, task, std::move(start), last_step, options.resume == ResumePolicy::kNever).run().json();
}

Record evaluation_record(int64_t step, const Record& metrics) {
  return Record{{"step", step}, {"split", "eval"}}.add(metrics);
}

}  // namespace lockstep
