#include "lockstep/train/training.h"

#include <algorithm>

#include "lockstep/core/activity.h"
#include "lockstep/core/log.h"
#include "lockstep/core/stopwatch.h"
#include "lockstep/core/units.h"
#include "lockstep/diagnostics/rate_meter.h"
#include "lockstep/diagnostics/replay_check.h"
#include "lockstep/diagnostics/straggler_watch.h"
#include "lockstep/replica/damage_report.h"
#include "lockstep/replica/evaluation.h"
#include "lockstep/replica/first_weights.h"
#include "lockstep/replica/weights.h"
#include "lockstep/report/progress.h"
#include "lockstep/saved/tokenizers.h"
#include "lockstep/tasks/padding.h"
#include "lockstep/train/run_folder.h"
#include "train/best_metric.h"
#include "train/class_results.h"
#include "train/closing_line.h"
#include "train/divergence.h"
#include "train/folder_checks.h"
#include "train/head_fit.h"
#include "train/intervals.h"
#include "train/launch_checks.h"
#include "train/retention.h"
#include "train/saver.h"
#include "train/step_inspector.h"
#include "train/stop_rules.h"
#include "train/verdict.h"

namespace lockstep {
namespace {

/// One launch of a run, on one rank.
class TrainingRun {
 public:
  TrainingRun(const Machine& machine, const Task& task, StartingPoint start, int64_t last_step,
              const TrainingOptions& options)
      : machine_(machine),
        cluster_(machine.cluster),
        task_(task),
        schedule_(task.schedule),
        last_step_(last_step),
        plan_(plan_to_fit(machine, task, {.purpose = Purpose::kTraining, .debug = options.debug, .dump = options.dump},
                          start.choices)),
        stop_rules_(task.config, options.since_launch, cluster_.is_root()),
        stragglers_(cluster_),
        damage_(cluster_, task.data),
        step_(start.steps_done),
        must_save_first_(start.branches && task.config.output_dir),
        launch_options_(options.launch_options),
        hooks_(options.hooks),
        inspector_(cluster_, task.config, options, step_ + 1, last_step) {
    // Every check that can refuse the job comes before anything of value in the run folder is changed.
    damage_.refuse_too_much();
    cluster_.on_root([&] {
      inspector_.check(plan_);
      check_launch(machine_, task_, plan_, start);
    });
    if (task_.config.checkpoint.best) cluster_.together([&] { deciding_set_ = deciding_set(task_, plan_); });
    replay_check_.emplace(machine_, task_, plan_, step_);
    log_mix(task_);
    log_classes(task_);
    log_padding(task_, plan_.options.micro_batch_size, cluster_.size());
    std::optional<FirstWeights> first_weights;
    if (step_ == 0) first_weights.emplace(task_.config, plan_, cluster_);
    has_head_to_fit_ = first_weights && task_.may_fit_head() && first_weights->has_new_head(plan_.states);
    hub::SourceMetadata metadata;
    cluster_.on_root([&] {
      metadata = first_weights ? first_weights->source_metadata(task_.tokenizer)
                               : hub::SourceMetadata(start.checkpoint->attachments());
      if (const std::optional<Token> end = task_.data.text.end_of_turn) metadata.add_stop_token(*end);
    });
    replica_ = allocate_replica(machine, task_, plan_,
                                start.checkpoint ? start.checkpoint->manifest().engines : EngineChoices{});
    const activity::Phase phase("loading the weights");
    if (cluster_.rank() < plan_.options.sharding.ranks && task_.config.output_dir)
      replica_->frozen_originals().emplace();
    // Load first, as the weights may lie in the folder that --fresh clears.
    std::optional<BaseModel> base = first_weights ? first_weights->load(*replica_) : load_base_of(start);
    attachments_ = task_.tokenizer;
    attachments_.insert(metadata.files().begin(), metadata.files().end());
    if (base) attachments_[BaseModel::kFile] = base->description();
    open_folder(start, options.resume.policy == ResumePolicy::kNever);
    if (step_ > 0) {
      log::info("resuming from step {}", step_);
      restore_weights(*replica_, cluster_, start.checkpoint.get());
      replica_->seek(schedule_.phase_of(step_), start.data_position);
      cluster_.on_root([&] {
        history_ = history_for(task_.config, start.checkpoint->manifest());
        if (!start.branches) plateau_ = plateau_for(task_, start.checkpoint->manifest());
      });
      cluster_.broadcast(std::as_writable_bytes(std::span(&plateau_, 1)));
    }
  }

  TrainingResult run() {
    try {
      loop();
    } catch (const Divergence& error) {
      saver_->finish_after_failure();
      record_failure(error);
      throw;
    } catch (const WrongArithmetic& error) {
      record_failure(error);
      throw;
    } catch (const SharedError& error) {
      // Every rank has stopped between two steps, so the weights are those of a whole step.
      if (task_.config.output_dir && step_ > 0 && saver_->rescue(step_) && folder_) {
        log::info("step {} is saved in {}", step_, folder_->path().string());
      }
      record_failure(error);
      throw;
    } catch (const std::exception& error) {
      record_failure(error);
      throw;
    }
    const activity::Phase phase("writing the report and the summary");
    Record result;
    cluster_.on_root([&] {
      if (folder_) saver_->find_folder(step_);
      if (folder_ && task_.data.eval_sets.empty()) write_class_results(folder_->path(), task_, step_, {});
      result = summary(status());
      if (folder_) folder_->write_summary(result);
      if (request_ == StopRequest::kStop) stop_rules_.remove_stop_file();
    });
    if (is_complete()) verdict_.warn();
    log::info("{} at step {} after {}{}{}", status(), step_, format_duration(since_start_.seconds()), name_the_best(),
              folder_ ? closing_line() : "");
    return {result.json(), request_ == StopRequest::kInterrupt && !is_complete()};
  }

 private:
  /// For a run that resumes. A base that has moved is found by model.pretrained.
  std::optional<BaseModel> load_base_of(const StartingPoint& start) {
    std::optional<BaseModel> base;
    if (!task_.config.model->policy.has_base) return base;
    cluster_.on_root([&] {
      const std::optional<Path>& now = task_.config.pretrained;
      const bool has_moved = Config::from_text(start.checkpoint->manifest().config).pretrained != now;
      base.emplace(*start.checkpoint, has_moved ? now : std::nullopt).open(plan_.states);
    });
    load_base(*replica_, cluster_, base ? &*base : nullptr);
    return base;
  }

  void open_folder(StartingPoint& start, bool fresh) {
    const activity::Phase phase("opening the run folder");
    const std::optional<Path>& path = task_.config.output_dir;
    if (path && step_ == 0 && !fresh) refuse_stranded_checkpoints(cluster_, *path);
    cluster_.on_root([&] {
      if (!path) return;
      const RunFolder::Launch launch{step_, step_ == 0 || start.branches, start.origin, start.damaged, cluster_.host()};
      folder_.emplace(task_.config, memory_record(plan_.memory), launch, std::move(start.lock), hooks_);
      last_evaluation_ = folder_->metrics().earlier_evaluation();
    });
    if (path) check_visibility(cluster_, *path);
    cluster_.together([&] {
      saver_.emplace(machine_, task_, *replica_, history_, plateau_, attachments_, folder());
      retention_.emplace(schedule_, folder(), start);
    });
  }

  void loop() {
    const activity::Phase phase("training");
    progress_.emplace(step_, schedule_.total_steps(), Cluster::launched());
    hooks_.start();
    cluster_.together([&] { stop_rules_.begin(folder()); });
    if (must_save_first_) saver_->save(step_, /*prune=*/false);
    // An evaluation may be due if the previous launch was interrupted in it, or the run was shortened to end here.
    if (step_ > 0 && evaluation_is_due(task_, step_)) {
      const bool recorded = cluster_.broadcast_flag(folder_ && folder_->metrics().evaluated_at_last_step());
      const bool lacks_row =
          !task_.phases.empty() && schedule_.ends_phase(step_) && std::ssize(history_) <= schedule_.phase_of(step_);
      const bool is_uncounted = task_.config.train.patience && plateau_.last_step < step_;
      if (!recorded || is_uncounted || cluster_.broadcast_flag(lacks_row)) evaluate(recorded);
    }
    if (has_head_to_fit_) fit_head(task_, *replica_, cluster_, [&] { return must_stop(); });
    if (step_ == 0 && task_.config.pretrained && task_.phases.empty() && !task_.data.eval_sets.empty())
      evaluate_pretrained();
    while (step_ < last_step_ && !stops_early() && request_ < StopRequest::kInterrupt) take_step();
    saver_->finish();
    damage_.refuse_too_much();  // Checked only after the steps so far are saved.
  }

  void take_step() {
    const Config& config = task_.config;
    activity::set_step(step_ + 1);
    if (schedule_.phase_of(step_ + 1) > schedule_.phase_of(step_)) replica_->begin_next_phase();
    replay_check_->check_if_due(*replica_, step_ + 1, seconds_of_steps_);
    const Stopwatch step_time;
    const double waited_before = activity::seconds_waited();
    at_place(fmt::format("step {}", step_ + 1),
             [&] { inspector_.take_step(*replica_, step_ + 1, schedule_.learning_rate(step_ + 1)); });
    ++step_;
    progress_->advance(step_, epochs_done());
    stragglers_.add_step(step_time.seconds() - (activity::seconds_waited() - waited_before), replica_->micro_batches());

    damage_.share(replica_->take_damaged());
    saver_->commit_if_written(step_);
    agree_on_request(damage_.is_too_much() ? StopRequest::kInterrupt
                     : saver_->is_due()    ? StopRequest::kSave
                                           : StopRequest::kGoOn);
    const bool logs = record_is_due(task_, step_);
    const bool saves = request_ >= StopRequest::kSave || step_ == last_step_ ||
                       is_due(step_, config.checkpoint.every_steps) ||
                       is_due(step_, config.checkpoint.keep_every_steps);
    const std::optional outcome =
        logs || evaluation_is_due(task_, step_) || saves ? std::optional(replica_->last_step()) : std::nullopt;
    meter_.add_step(step_time.seconds());
    seconds_of_steps_ += step_time.seconds();
    if (!outcome) return;

    if (logs) log_step(*outcome);
    check_divergence(*replica_, *outcome, step_, schedule_.total_steps());
    cluster_.on_root([&] { retention_->observe_loss(step_, outcome->loss); });
    if (evaluation_is_due(task_, step_)) evaluate();
    // Weights whose loss is not finite must not push the good checkpoints out.
    const bool sound = outcome->skips_in_a_row == 0;
    const bool ends = step_ == last_step_ || stops_early() || request_ >= StopRequest::kInterrupt;
    if (config.output_dir && (ends || (saves && sound)))
      saver_->save(step_, /*prune=*/sound && retention_->allows_pruning());
  }

  /// Agrees on one stop request. Clocks and signals differ between ranks, but all must act at the same step.
  void agree_on_request(StopRequest least) {
    const StopRequest mine = std::max(least, stop_rules_.request(saver_->expected_seconds()));
    request_ = static_cast<StopRequest>(cluster_.max(static_cast<int64_t>(mine)));
  }

  bool must_stop() {
    agree_on_request(request_);
    return request_ >= StopRequest::kInterrupt;
  }

  double epochs_done() const {
    const int64_t samples = task_.train_data(schedule_.phase_of(step_)).size();
    return static_cast<double>(replica_->data_position()) / static_cast<double>(samples);
  }

  bool stops_early() const { return is_out_of_patience(plateau_, task_.config.train); }
  bool is_complete() const { return (step_ >= schedule_.total_steps() || stops_early()) && !owes_evaluation_; }
  const char* status() const { return is_complete() ? "completed" : "stopped"; }
  RunFolder* folder() { return folder_ ? &*folder_ : nullptr; }

  std::string closing_line() const {
    const TokenizerChoice* choice = task_.config.data->tokenizer();
    const bool has_tokenizer = !task_.tokenizer.empty() || (choice != nullptr && task_.config.data->has_byte_ids());
    return where_and_what_next(task_.config, folder_->path(), is_complete(), has_tokenizer, launch_options_);
  }

  std::string name_the_best() const {
    const std::optional<Saver::Best>& best = saver_->best();
    if (!best) return "";
    return fmt::format("; the best is step {}, with {} {:.4g}", best->step, task_.config.checkpoint.best->metric,
                       best->value);
  }

  void log_step(const StepOutcome& outcome) {
    const double learning_rate = schedule_.learning_rate(step_);
    const Record rates = meter_.take(*replica_);
    Record record{{"step", step_}, {"split", "train"}, {"loss", outcome.loss}};
    record.add(replica_->last_metrics().record());
    record.add({{"learning_rate", learning_rate}, {"gradient_norm", outcome.gradient_norm}});
    if (outcome.loss_scale) record.add("loss_scale", *outcome.loss_scale);
    append(record.add(rates));
    // The most important fields come first, since a narrow terminal cuts off the end of the line.
    Record shown{{"loss", outcome.loss}, {"samples/s", rates.number("samples_per_second")}};
    if (machine_.backend.peak_flops(plan_.options.precision) > 0) shown.add("utilization", rates.number("utilization"));
    progress_->report(shown.add("GFLOP/s", rates.number("flops_per_second") / 1e9).add("lr", learning_rate));
    if (const auto warning = meter_.take_warning()) log::warning_line(*warning);
    last_loss_ = outcome.loss;
    if (const auto warning = stragglers_.compare()) log::warning_line(*warning);
    check_decoding_memory();
  }

  /// Warns if decoding needs more memory than planned. The plan examined the largest files, but a smaller file may have
  /// more pixels.
  void check_decoding_memory() {
    const int64_t bytes = task_.data.decoding_bytes(plan_.options.loader_threads);
    if (bytes <= decoding_bytes_) return;
    log::unmuted_warning_line(fmt::format(
        "some photos have more pixels than those that the plan looked at, so a rank may need {} more memory",
        format_bytes(bytes - decoding_bytes_)));
    decoding_bytes_ = bytes;
  }

  /// Evaluates every set. Returns nothing if the job has to stop first.
  std::optional<Evaluation> measure(History& history) {
    const activity::Phase phase("evaluating");
    std::optional<Evaluation> evaluation =
        evaluate_model(machine_, task_, *replica_, schedule_.phase_of(step_), history, [&] { return must_stop(); });
    damage_.share(replica_->take_damaged());
    if (evaluation) damage_.note_evaluation(evaluation->metrics);
    if (!damage_.is_too_much()) return evaluation;
    request_ = std::max(request_, StopRequest::kInterrupt);
    return {};
  }

  void record_evaluation(const std::vector<Record>& metrics) {
    for (std::size_t index = 0; index < metrics.size(); ++index) {
      const EvaluationSet& set = task_.data.eval_sets[index];
      const Record record = evaluation_record(step_, set, metrics[index]);
      append(record);
      if (index == 0) last_evaluation_ = record.nested();
      progress_->announce(fmt::format("eval{}  {}", set.name.empty() ? "" : " " + set.name, metrics[index].text()));
    }
  }

  /// Records what the model scores before it is trained. That is no candidate for the best, as no checkpoint holds it.
  void evaluate_pretrained() {
    History none;
    const std::optional<Evaluation> evaluation = measure(none);
    if (!evaluation) return;
    record_evaluation(evaluation->metrics);
    verdict_.note_start(evaluation->metrics[deciding_set_], has_head_to_fit_);
  }

  void evaluate(bool already_recorded = false) {
    History history = history_;
    std::optional<Evaluation> evaluation = measure(history);
    owes_evaluation_ = !evaluation;
    if (!evaluation) return;
    const std::vector<Record>& metrics = evaluation->metrics;
    if (schedule_.ends_phase(step_)) history_ = std::move(history);
    const bool is_finite = std::ranges::all_of(metrics, has_finite_loss);
    if (is_finite && task_.config.checkpoint.best && plateau_.last_step < step_)
      count_towards_patience(metrics[deciding_set_]);
    if (already_recorded) return;
    // The best is saved before the records, which tell a later launch that nothing is left to do at this step.
    if (is_finite) saver_->keep_if_best(step_, metrics[deciding_set_]);
    cluster_.on_root([&] {
      if (!is_finite || (saver_->best() && saver_->best()->step != step_)) return;
      if (folder_ && folder_->is_in_place()) write_class_results(folder_->path(), task_, step_, evaluation->tallies);
      verdict_.note_result(metrics[deciding_set_], std::move(evaluation->tallies));
    });
    record_evaluation(metrics);
    if (!is_finite) throw Divergence(step_, "the evaluation loss is not finite", plan_.options.precision);
    if (stops_early())
      log::info("stopping early, after {} with no new best", count_of(plateau_.evaluations, "evaluation"));
  }

  void count_towards_patience(const Record& metrics) {
    const BestConfig& best = task_.config.checkpoint.best.value();
    // A perplexity can overflow, and a manifest holds only finite numbers.
    const double value = std::min(metrics.number(best.metric), std::numeric_limits<double>::max());
    plateau_ = after_evaluation(plateau_, best, step_, value);
  }

  void append(const Record& record) {
    cluster_.on_root([&] {
      if (folder_) folder_->append(record);
      hooks_.on_record(record);
      saver_->poll();
    });
  }

  Record best_record(const Saver::Best& best) const {
    Record record{{"step", best.step}};
    if (const std::string& set = task_.data.eval_sets[deciding_set_].name; !set.empty()) record.add("set", set);
    return record.add(task_.config.checkpoint.best->metric, best.value);
  }

  Record summary(const std::string& status) const {
    const Record::Json null{"null"};
    const std::optional<Saver::Best>& best = saver_->best();
    return {{"status", status},
            {"step", step_},
            {"ranks", cluster_.size()},
            {"device", machine_.backend.name()},
            {"precision", to_string(plan_.options.precision)},
            {"micro_batch_size", plan_.options.micro_batch_size},
            {"parameters", plan_.parameter_count()},
            {"loss", last_loss_ ? Record::Field(*last_loss_) : null},
            {"eval", last_evaluation_.value_or(null)},
            {"best", best ? best_record(*best).nested() : null},
            {"damaged_samples", damage_.count()},
            {"dropped_samples", task_.data.dropped_samples},
            {"wall_time", since_start_.seconds()},
            {"output_dir", folder_ ? Record::Field(folder_->path().string()) : null}};
  }

  void record_failure(const std::exception& cause) const {
    const activity::Phase phase("writing the report and the summary");
    try {
      const Record failure = summary("failed").add("error", cause.what());
      hooks_.offer_summary(failure.json());
      if (folder_ && folder_->is_in_place()) folder_->write_summary(failure);
    } catch (const std::exception&) {
      // Ignored: this disk may have caused the original failure, which is the one that the user needs to see.
    }
  }

  const Stopwatch since_start_;
  const Machine& machine_;
  const Cluster& cluster_;
  const Task& task_;
  const Schedule& schedule_;
  const int64_t last_step_;  // The step at which this launch ends.
  const JobPlan plan_;
  std::unique_ptr<Replica> replica_;
  std::optional<RunFolder> folder_;  // On rank 0, if the run has one.
  History history_;                  // Complete only on rank 0, which writes the records.
  Attachments attachments_;          // Complete only on rank 0.
  Plateau plateau_;
  std::size_t deciding_set_ = 0;
  std::optional<ReplayCheck> replay_check_;
  double seconds_of_steps_ = 0;
  std::optional<Saver> saver_;
  std::optional<Retention> retention_;
  std::optional<Progress> progress_;
  StopRules stop_rules_;
  StragglerWatch stragglers_;
  DamageReport damage_;

  int64_t step_;                // The last completed step.
  const bool must_save_first_;  // A branch saves at once, so that it does not depend on its source checkpoint.
  StopRequest request_ = StopRequest::kGoOn;
  bool owes_evaluation_ = false;
  int64_t decoding_bytes_ = task_.data.decoding_bytes(plan_.options.loader_threads);
  RateMeter meter_{machine_, task_};
  const std::string launch_options_;
  Hooks& hooks_;
  StepInspector inspector_;
  std::optional<double> last_loss_;
  bool has_head_to_fit_ = false;
  Verdict verdict_{task_};  // Complete only on rank 0.
  std::optional<Record::Json> last_evaluation_;
};

}  // namespace

TrainingResult train(const Machine& machine, const Config& config, const TrainingOptions& options) {
  const Cluster& cluster = machine.cluster;
  const Task task = load_task(machine, config, [&](const Config& /*the same*/) {
    const std::optional<Path> checkpoint = checkpoint_to_start_from(config.output_dir, options.resume);
    return checkpoint ? tokenizer_to_resume_with(config, *checkpoint) : find_tokenizer(config);
  });
  const int64_t total_steps = task.schedule.total_steps();
  const int64_t last_step = std::min(total_steps, options.stop_after.value_or(total_steps));
  const activity::Phase phase("opening the run folder");
  StartingPoint start = find_starting_point(cluster, task, options.resume, last_step);

  // A run that has already reached this step and written its summary is left unchanged.
  if (start.is_done) {
    std::string summary;
    cluster.on_root([&] { summary = read_summary(config.output_dir.value()); });
    if (!options.dump.empty() || options.trace) {
      log::warn("--dump and --profile need a step to take; raise train.steps, or pass --fresh");
    }
    log::info("nothing to do: the run is already at step {}", start.steps_done);
    return {summary};
  }
  return TrainingRun(machine, task, std::move(start), last_step, options).run();
}

}  // namespace lockstep
