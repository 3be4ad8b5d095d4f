#include "cli/inference.h"

#include <sstream>

#include "cli/model_settings.h"
#include "cli/setup.h"
#include "lockstep/core/log.h"
#include "lockstep/core/units.h"
#include "lockstep/replica/weights.h"

namespace lockstep::cli {
namespace {

Task task_for(const Config& config, Data samples, int ranks) {
  constexpr int64_t kMostSamples = 32;
  constexpr int64_t kMostTokens = 2048;
  const int64_t tokens =
      config.model->as<TextModel>() != nullptr ? samples.layout.type_of(field::kTokens).shape.elements() : 1;
  const int64_t batch_size =
      std::min(std::clamp<int64_t>(kMostTokens / tokens, 1, kMostSamples) * ranks, samples.eval_samples());
  return make_inference_task(config.with({{"train.batch_size", batch_size}}), std::move(samples));
}

}  // namespace

Config inference_config(const ComputeOptions& compute, const SavedModel& model) {
  std::vector<Setting> settings = model.implied_settings();
  settings.insert(settings.end(), {{"train.micro_batch_size", "auto"}, {"train.reproducible", false}});
  std::ranges::move(compute.settings(), std::back_inserter(settings));
  // A language model may be run past its context, or with other RoPE settings, at the user's own risk.
  const bool takes_images = model.config().model->as<ImageClassifier>() != nullptr;
  Config config = takes_images ? config_without_data(model, settings) : model.config().with(settings);
  if (config.family->kind == ModelKind::kGraphSearcher)
    refuse("{} is a model of graphs; use `lockstep eval`", model.folder().string());
  return config;
}

void require_one_rank(const char* command, const Cluster& cluster) {
  if (cluster.size() > 1) refuse("`lockstep {}` runs on one rank; start it without a launcher", command);
}

std::vector<std::string> images_named(const std::vector<std::string>& paths, const SavedModel& model) {
  if (model.config().model->as<ImageClassifier>() == nullptr)
    refuse("{} is a model of text; use `lockstep generate`", model.folder().string());
  std::vector<std::string> files;
  for (const std::string& path : paths) std::ranges::move(find_images(path), std::back_inserter(files));
  return files;
}

Data listed_images(const std::vector<std::string>& files, const Config& config) {
  return load_listed_images({files.begin(), files.end()}, config.model->as<ImageClassifier>()->preprocessing);
}

Inference::Inference(const ComputeOptions& compute, const Cluster& cluster, const SavedModel* model,
                     const Config& config, Data samples, const std::string& layer)
    : task_(task_for(config, std::move(samples), cluster.size())),
      local_(compute, task_.config, cluster),
      plan_(plan_to_fit(local_.get(), task_, {.purpose = Purpose::kEvaluation, .layer = layer})) {
  const auto head = layer == "head" ? SavedModel::Head::kMustFit : SavedModel::Head::kMayDiffer;
  std::set<std::string> absent;
  cluster.on_root([&] { absent = model->check(plan_.states, head); });
  replica_ = allocate_replica(local_.get(), task_, plan_);
  load_weights(*replica_, cluster, model, absent, task_.config.train.seed);
}

void Inference::run(const Replica::UseOutput& use) {
  const Cluster& cluster = local_.get().cluster;
  replica_->infer(*task_.data.eval_sets.front().samples, use);
  std::string own;
  for (const std::string& fault : replica_->take_damaged()) own += fault + '\0';
  std::vector<std::string> faults;
  for (const std::string& of_rank : cluster.gather(own)) {
    std::istringstream messages(of_rank);
    for (std::string fault; std::getline(messages, fault, '\0');) faults.push_back(fault);
  }
  cluster.on_root([&] {
    if (faults.empty()) return;
    if (faults.size() == 1) refuse("{}", faults.front());
    for (const std::string& fault : faults) log::warning_line(fault);
    refuse("{} cannot be used, and the warnings name them. The first is {}", count_of(std::ssize(faults), "file"),
           faults.front());
  });
}

}  // namespace lockstep::cli
