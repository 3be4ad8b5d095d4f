// What to tell the user of a job that does not fit.

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <limits>
#include <map>

#include "lockstep/core/units.h"
#include "lockstep/plan/memory_fitting.h"

namespace lockstep {
namespace {

/// Lists the largest few states and arena values, each like "the output of head, f32[8,1024,50304] (1.54 GiB)".
std::string largest_tensors(const JobPlan& plan) {
  constexpr std::size_t kNamed = 4;
  std::map<std::string, TensorType> by_name;
  const auto meet = [&](const std::string& name, const TensorType& type) {
    if (type.bytes() > by_name[name].bytes()) by_name[name] = type;
  };
  for (const State& state : plan.states) meet(state.name, state.stored_type());
  for (const Program* program : plan.programs()) {
    for (const Node& node : program->graph.nodes) {
      for (const Value& output : node.outputs) {
        if (output && program->values[output.id].block == Block::kArena)
          meet("the output of " + node.path, output.type);
      }
    }
  }
  std::vector<std::pair<std::string, TensorType>> tensors(by_name.begin(), by_name.end());
  std::ranges::stable_sort(tensors, std::greater{}, [](const auto& tensor) { return tensor.second.bytes(); });
  std::vector<std::string> named;
  for (const auto& [name, type] : std::span(tensors).first(std::min(kNamed, tensors.size()))) {
    named.push_back(fmt::format("{}, {} ({})", name, to_string(type), format_bytes(type.bytes())));
  }
  return fmt::format("{}", fmt::join(named, "; "));
}

/// A job as it would be after some changes. Its functions throw where the config does not allow a change.
struct ChangedJob {
  void set(const std::string& key, const Json& value) {
    task.config = task.config.with({{key, value}});
    if (key.ends_with("precision")) options.precision = choose_precision(task.config, *target, options.purpose);
  }

  /// Changes the context. Fake tokens give the new shapes, so that the data need not be read again.
  void set_context(int64_t tokens) {
    const Json fake{
        {"type", "fake"}, {"vocabulary", task.data.classes}, {"eval_samples", task.data.eval_sets.empty() ? 0 : 1}};
    const int64_t data_bytes = task.data.memory_bytes;
    task =
        make_task(task.config.with({{"data", fake}, {"model.context", tokens}}), std::numeric_limits<int64_t>::max());
    task.data.memory_bytes = data_bytes;
  }

  Task task;
  const Target* target;
  PlanOptions options;
};

struct Change {
  std::string text;  ///< Follows the word "set" in the advice.
  std::function<void(ChangedJob&)> apply;
};

/// Changes of one kind, the mildest first.
using Alternatives = std::vector<Change>;

Alternatives setting(const std::string& key, const Json& value) {
  const std::string shown = value.is_string() ? value.get<std::string>() : value.dump();
  return {{key + " to " + shown, [=](ChangedJob& job) { job.set(key, value); }}};
}

/// On a CPU, more ranks might only share the same memory.
int most_ranks_to_suggest(int ranks, const Target& target) { return std::max(ranks, target.has_own_memory() ? 64 : 0); }

Alternatives sharding(const TrainConfig& train, int ranks, int most_ranks) {
  const bool is_allowed = train.shard_weights.value_or(train.shard_optimizer != false);
  Alternatives choice;
  for (int more = std::max(2, ranks); more <= most_ranks; more *= 2) {
    if (is_allowed && more == ranks) continue;
    choice.push_back({is_allowed
                          ? fmt::format("--ranks to {}", more)
                          : "train.shard_weights to true" + (more > ranks ? fmt::format(", on {} ranks", more) : ""),
                      [=](ChangedJob& job) {
                        job.set("train.shard_weights", true);
                        job.options.ranks = more;
                      }});
  }
  return choice;
}

Alternatives shorter_contexts(const Config& config) {
  constexpr int64_t kShortest = 128;
  const auto* model = config.model->as<TextModel>();
  Alternatives choice;
  for (int64_t tokens = model != nullptr && !model->translates() ? model->context / 2 : 0; tokens >= kShortest;
       tokens /= 2) {
    choice.push_back(
        {fmt::format("model.context to {}", tokens), [tokens](ChangedJob& job) { job.set_context(tokens); }});
  }
  return choice;
}

/// Lists the changes that may save memory. Changes that do not affect what the model learns come first.
std::vector<Alternatives> changes_to_try(const JobPlan& plan, const Config& config, const Target& target) {
  const TrainConfig& train = config.train;
  std::vector<Alternatives> choices;
  const auto offer = [&](bool could_help, Alternatives choice) {
    if (could_help && !choice.empty()) choices.push_back(std::move(choice));
  };
  const bool trains = plan.options.purpose == Purpose::kTraining;
  offer(trains && !plan.options.recompute, setting("train.recompute", true));
  offer(train.loss_chunk.has_value(), setting("train.loss_chunk", "auto"));
  offer(config.checkpoint.async, setting("checkpoint.async", false));
  offer(train.bf16_gradients, setting("train.gradient_precision", "f32"));
  offer(train.bleu, setting("train.bleu", false));
  offer(train.shard_ranks.has_value(), setting("train.shard_ranks", "auto"));
  offer(plan.options.layer.empty(),
        sharding(train, plan.options.ranks, most_ranks_to_suggest(plan.options.ranks, target)));
  offer(train.reproducible, setting("train.reproducible", false));
  offer(plan.options.precision == DType::kF32, setting("train.precision", "bf16"));
  for (const Target::Variant& variant : target.leaner_variants()) {
    // With train.reproducible, cuda.deterministic has no effect.
    offer(!(train.reproducible && variant.key == "cuda.deterministic"),
          {{variant.key + " to " + variant.value, [variant](ChangedJob& job) { job.target = variant.target.get(); }}});
  }
  offer(trains && !train.bf16_state, setting("train.state_precision", "bf16"));
  offer(trains && train.average > 0, setting("train.average", 0));
  offer(trains, shorter_contexts(config));
  for (const RuleType& type : all_rule_types()) {
    const auto take_it = [&type](ChangedJob& job) { job.set("optimizer", Json{{"type", type.name}}); };
    offer(trains && type.saves_memory && config.optimizer.type != &type,
          {{fmt::format("optimizer.type to {}", type.name), take_it}});
  }
  return choices;
}

/// Searches for changes that make a job fit. Each is planned, so that no advice is a guess.
class RemedySearch {
 public:
  RemedySearch(const JobPlan& plan, const Task& task, const Target& target, int64_t memory_bytes)
      : job_{task, &target, plan.options},
        choices_(changes_to_try(plan, task.config, target)),
        memory_bytes_(memory_bytes) {}

  /// Each change that is enough by itself.
  std::vector<std::string> alone() const {
    std::vector<std::string> texts;
    for (const Alternatives& choice : choices_) {
      if (const Change* change = mildest_that_fits(choice)) texts.push_back(change->text);
    }
    return texts;
  }

  /// Changes that are enough together, none of which can be left out. Empty if there are none.
  std::vector<std::string> together() const {
    const Change smallest_batches = setting("train.micro_batch_size", "auto").front();
    std::vector<const Change*> changes;
    if (job_.task.config.train.micro_batch_size) changes.push_back(&smallest_batches);
    int64_t least = bytes_after(changes);
    for (const Alternatives& choice : choices_) {
      for (const Change& change : choice) {
        changes.push_back(&change);
        const int64_t bytes = bytes_after(changes);
        if (bytes <= memory_bytes_) return without_needless(changes);
        if (&change == &choice.back() && bytes < least) {
          least = bytes;
        } else {
          changes.pop_back();
        }
      }
    }
    return {};
  }

 private:
  int64_t bytes_after(const std::vector<const Change*>& changes) const {
    try {
      ChangedJob job = job_;
      for (const Change* change : changes) change->apply(job);
      return plan_leanest(job.task, *job.target, job.options).total_memory_bytes();
    } catch (const Error&) {
      return std::numeric_limits<int64_t>::max();
    }
  }

  const Change* mildest_that_fits(const Alternatives& choice) const {
    const auto fits = [&](const Change& change) { return bytes_after({&change}) <= memory_bytes_; };
    return fits(choice.back()) ? &*std::find_if(choice.begin(), choice.end() - 1, fits) : nullptr;
  }

  std::vector<std::string> without_needless(const std::vector<const Change*>& changes) const {
    std::vector<const Change*> needed = changes;
    std::vector<std::string> texts;
    for (const Change* change : std::vector(changes.rbegin(), changes.rend())) {
      std::vector<const Change*> others;
      std::ranges::remove_copy(needed, std::back_inserter(others), change);
      if (bytes_after(others) <= memory_bytes_) {
        needed = std::move(others);
      } else {
        texts.insert(texts.begin(), change->text);
      }
    }
    return texts;
  }

  ChangedJob job_;
  std::vector<Alternatives> choices_;
  int64_t memory_bytes_;
};

std::string find_remedy(const JobPlan& plan, const Task& task, const Target& target, int64_t memory_bytes) {
  std::string hopeless = fmt::format("no setting makes it fit, so use a smaller model, smaller samples or {}",
                                     target.has_own_memory() ? "a card with more memory" : "fewer ranks on each host");
  // Whatever the settings, a weight that trains and its gradient take 2 bytes each, and any other weight 2 bytes.
  const int64_t least_bytes = 2 * (plan.parameter_count() + plan.parameter_count(/*trainable_only=*/true));
  if (least_bytes / most_ranks_to_suggest(plan.options.ranks, target) > memory_bytes) return hopeless;

  const RemedySearch search(plan, task, target, memory_bytes);
  std::vector<std::string> settings = search.alone();
  if (const int64_t largest =
          largest_that_fits(task, target, plan.options, plan.options.micro_batch_size, memory_bytes)) {
    settings.insert(settings.begin(),
                    fmt::format("train.micro_batch_size to {}{}", largest, largest > 1 ? " or less" : ""));
  }
  if (!settings.empty()) return fmt::format("it fits if you set {}", fmt::join(settings, "; or "));
  settings = search.together();
  return settings.empty() ? hopeless : fmt::format("it fits if you set {}", fmt::join(settings, ", and "));
}

}  // namespace

std::optional<std::string> explain_misfit(const JobPlan& plan, const Task& task, const Target& target,
                                          int64_t memory_bytes) {
  if (plan.total_memory_bytes() <= memory_bytes) return {};
  std::vector<std::string> parts;
  for (const MemoryItem& item : plan.memory) {
    if (item.bytes > 0) parts.push_back(item.name + " " + format_bytes(item.bytes));
  }
  return fmt::format(
      "the job needs {} of memory for each rank with micro-batches of {} ({}), but {} is free; {}. The largest tensors "
      "are {}",
      format_bytes(plan.total_memory_bytes()), plan.options.micro_batch_size, fmt::join(parts, ", "),
      format_bytes(memory_bytes), find_remedy(plan, task, target, memory_bytes), largest_tensors(plan));
}

}  // namespace lockstep
