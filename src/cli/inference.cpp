#include "cli/inference.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "cli/setup.h"
#include "lockstep/core/log.h"
#include "lockstep/core/units.h"
#include "lockstep/train/weights.h"

namespace lockstep::cli {
namespace {

Task load_files(const Arguments& arguments, const Cluster& cluster, const SavedModel& model) {
  if (cluster.size() > 1) refuse("`lockstep {}` runs on one rank; start it without a launcher", arguments.name);
  constexpr int64_t kMostAtOnce = 32;
  std::vector<Setting> settings{
      {"train.batch_size", std::to_string(std::min(kMostAtOnce, std::ssize(arguments.files)))},
      {"train.micro_batch_size", "auto"},
      {"train.reproducible", "false"}};
  for (const Setting& setting : settings_of(arguments)) settings.push_back(setting);
  const Config config = Config::from_resolved(model.config(), settings);
  return at_place(arguments.model, [&] {
    return make_inference_task(config, {arguments.files.begin(), arguments.files.end()});
  });
}

}  // namespace

Inference::Inference(const Arguments& arguments, const Cluster& cluster, const std::string& layer)
    : arguments_(arguments),
      model_(arguments.model),
      task_(load_files(arguments, cluster, model_)),
      local_(arguments, task_.config, cluster),
      plan_(plan_to_fit(local_.get(), task_, {.purpose = Purpose::kEvaluation, .layer = layer})) {
  const auto head = layer == "head" ? SavedModel::Head::kMustFit : SavedModel::Head::kMayDiffer;
  const std::set<std::string> absent = model_.check(model_tensors(plan_.states), head);
  replica_ = allocate_replica(local_.get(), task_, plan_);
  load_weights(*replica_, cluster, &model_, absent, task_.config.train.seed);
}

std::vector<std::string> Inference::run(const std::function<void(const std::string&, std::span<const float>)>& use) {
  replica_->infer([&](int64_t sample, std::span<const float> output) { use(arguments_.files[sample], output); });
  return replica_->take_damaged();
}

void refuse_unreadable(const std::vector<std::string>& faults) {
  if (faults.empty()) return;
  if (faults.size() == 1) refuse("{}", faults.front());
  for (const std::string& fault : faults) log::warning_line(fault);
  refuse("{} cannot be used, and the warnings name them. The first is {}", count_of(std::ssize(faults), "file"),
         faults.front());
}

}  // namespace lockstep::cli
