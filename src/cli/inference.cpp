#include "cli/inference.h"

#include "cli/model_settings.h"
#include "cli/setup.h"
#include "lockstep/core/log.h"
#include "lockstep/core/units.h"
#include "lockstep/train/weights.h"

namespace lockstep::cli {
namespace {

Task task_for(const Config& config, Data samples) {
  constexpr int64_t kMostSamples = 32;
  constexpr int64_t kMostTokens = 2048;
  const int64_t most = std::clamp<int64_t>(kMostTokens / samples.layout.labels.elements(), 1, kMostSamples);
  const Setting batch{"train.batch_size", std::to_string(std::min(most, samples.eval->size()))};
  return make_inference_task(Config::from_resolved(config.resolved, {batch}), std::move(samples));
}

}  // namespace

Config inference_config(const Arguments& arguments, const Cluster& cluster, const SavedModel& model) {
  if (cluster.size() > 1) refuse("`lockstep {}` runs on one rank; start it without a launcher", arguments.name);
  std::vector<Setting> settings{{"train.micro_batch_size", "auto"}, {"train.reproducible", "false"}};
  for (const Setting& setting : settings_of(arguments)) settings.push_back(setting);
  // A language model may be run past its context, or with another rotation, at the user's own risk.
  const bool takes_images = Config::from_resolved(model.config()).model->as<ImageClassifier>() != nullptr;
  Config config = takes_images ? config_without_data(model, after_implied(model, settings))
                               : Config::from_resolved(model.config(), settings);
  if (config.family->kind == ModelKind::kGraphSearcher)
    refuse("{} is a model of graphs; use `lockstep eval`", arguments.model);
  return config;
}

Data listed_images(const Arguments& arguments, const Config& config) {
  const auto* classifier = config.model->as<ImageClassifier>();
  if (classifier == nullptr) refuse("{} is a model of text; use `lockstep generate`", arguments.model);
  return at_place(arguments.model, [&] {
    return load_listed_images({arguments.files.begin(), arguments.files.end()}, classifier->preprocessing);
  });
}

Inference::Inference(const Arguments& arguments, const Cluster& cluster, const SavedModel& model, const Config& config,
                     Data samples, const std::string& layer)
    : task_(task_for(config, std::move(samples))),
      local_(arguments, task_.config, cluster),
      plan_(plan_to_fit(local_.get(), task_, {.purpose = Purpose::kEvaluation, .layer = layer})) {
  const auto head = layer == "head" ? SavedModel::Head::kMustFit : SavedModel::Head::kMayDiffer;
  const std::set<std::string> absent = model.check(plan_.states, head);
  replica_ = allocate_replica(local_.get(), task_, plan_);
  load_weights(*replica_, cluster, &model, absent, task_.config.train.seed);
}

void Inference::run(const std::function<void(int64_t, std::span<const float>)>& use) {
  replica_->infer(use);
  const std::vector<std::string> faults = replica_->take_damaged();
  if (faults.empty()) return;
  if (faults.size() == 1) refuse("{}", faults.front());
  for (const std::string& fault : faults) log::warning_line(fault);
  refuse("{} cannot be used, and the warnings name them. The first is {}", count_of(std::ssize(faults), "file"),
         faults.front());
}

}  // namespace lockstep::cli
