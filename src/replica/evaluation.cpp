#include "lockstep/replica/evaluation.h"

#include <cmath>

#include "lockstep/core/log.h"
#include "lockstep/decode/decoder.h"
#include "lockstep/decode/translation.h"
#include "lockstep/replica/weights.h"
#include "lockstep/text/bleu.h"
#include "lockstep/text/sentence_pairs.h"

namespace lockstep {
namespace {

/// Groups of sentences go to the ranks round-robin, and are translated as `lockstep generate` does by default.
std::optional<double> measure_bleu(const Machine& machine, const Task& task, Replica& replica,
                                   const std::vector<Reference>& references, const std::function<bool()>& must_stop) {
  const Cluster& cluster = machine.cluster;
  const DecodingPlan& plan = replica.plan().decoding.value();
  const std::shared_ptr<const Tokenizer> tokenizer = Tokenizer::make(task.tokenizer);
  const int64_t context = task.config.model->as<TextModel>()->max_context;

  // Every rank translates with the whole model. Reading a sharded weight communicates, which `together` must not.
  std::optional<Decoder> decoder;
  cluster.together([&] { decoder.emplace(plan, machine.backend); });
  decoder->load(
      [&](const State& weight) { return read_whole(replica, cluster, replica.plan().states.evaluated(weight.name)); });

  Bleu bleu;
  const int64_t group = plan.options.sequences / kTranslationSearch.beams;
  for (int64_t round = 0; round < ceil_div(std::ssize(references), group * cluster.size()); ++round) {
    if (must_stop()) return {};
    const int64_t first = (round * cluster.size() + cluster.rank()) * group;
    std::vector<Prompt> prompts;
    for (int64_t index = first; index < std::min(first + group, std::ssize(references)); ++index) {
      prompts.push_back(translation_prompt(references[index].source, context));
    }
    cluster.together([&] {
      search_continuations(*decoder, prompts, stop_tokens_of(*tokenizer), kTranslationSearch,
                           [&](int64_t index, std::span<const Token> tokens, bool /*is_last*/) {
                             bleu.add(decode_sentence(tokens, *tokenizer), references[first + index].translation);
                           });
    });
  }
  cluster.sum(bleu.counts());
  return bleu.score();
}

}  // namespace

std::optional<Evaluation> evaluate_model(const Machine& machine, const Task& task, Replica& replica, int64_t phase,
                                         History& history, const std::function<bool()>& must_stop) {
  Evaluation evaluation;
  for (const EvaluationSet& set : task.data.eval_sets) {
    std::vector<MetricSums> sums;
    while (std::ssize(sums) <= phase) {
      std::optional<MetricSums> more = replica.evaluate(set, std::ssize(sums), must_stop);
      if (!more) return {};
      sums.push_back(std::move(*more));
    }
    history.resize(phase);
    Record& metrics = evaluation.metrics.emplace_back(task.summarize(set, sums, history));
    if (std::optional<ClassTally>& tally = sums.front().classes) evaluation.tallies.push_back(std::move(*tally));
    if (!replica.plan().decoding || !has_finite_loss(metrics)) continue;
    const std::optional<double> bleu = measure_bleu(machine, task, replica, set.references, must_stop);
    if (!bleu) return {};
    metrics.add("bleu", *bleu);
  }
  return evaluation;
}

std::vector<std::string> metric_names_of(const Task& task, const JobPlan& plan, const EvaluationSet& set) {
  MetricSums zeros{.count = 1, .sample_losses = std::vector<double>(set.questions.empty() ? 0 : set.samples->size())};
  for (const std::string& name : plan.metric_names) {
    const Value& result = plan.evaluate.front().results[1 + zeros.metrics.size()];
    zeros.metrics.emplace_back(name, std::vector<double>(result.shape().elements()));
  }
  if (plan.logits_result) zeros.classes.emplace(*task.config.model->as<Classifier>());
  History history;
  std::vector<std::string> names;
  for (const auto& field : task.summarize(set, std::span(&zeros, 1), history).numbers()) names.push_back(field.first);
  std::erase_if(names, [](const std::string& name) { return name == "samples" || name == "tokens" || name == "task"; });
  if (plan.decoding) names.emplace_back("bleu");
  return names;
}

void warn_of_unpredicted_classes(const Task& task, const std::vector<ClassTally>& tallies) {
  for (std::size_t set = 0; set < tallies.size(); ++set) {
    const std::string& name = task.data.eval_sets[set].name;
    const std::string warning = tallies[set].describe_unpredicted(*task.config.model->as<Classifier>());
    if (!warning.empty()) log::warning_line(name.empty() ? warning : fmt::format("{}: {}", name, warning));
  }
}

Record evaluation_record(int64_t step, const EvaluationSet& set, const Record& metrics) {
  Record record{{"step", step}, {"split", "eval"}};
  if (!set.name.empty()) record.add("set", set.name);
  return record.add(metrics);
}

bool has_finite_loss(const Record& metrics) { return std::isfinite(metrics.number("loss")); }

History history_for(const Config& config, const Manifest& manifest) {
  if (manifest.history.empty()) return {};
  const auto tasks = [](const Config& of) { return of.continual ? of.continual->tasks : 0; };
  return tasks(Config::from_text(manifest.config)) == tasks(config) ? manifest.history : History{};
}

}  // namespace lockstep
