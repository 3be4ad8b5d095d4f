#include "lockstep/train/saved_model.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "lockstep/core/log.h"
#include "lockstep/core/units.h"
#include "lockstep/train/run_files.h"

namespace lockstep {
namespace {

/// What is wrong with each tensor, by its name.
using Differences = std::map<std::string, std::string>;

Differences differences_of(TensorTypes saved, TensorTypes wanted) {
  for (const auto& entry : wanted) saved.try_emplace(entry.first);
  Differences differences;
  for (const auto& [name, type] : saved) {
    if (type != wanted[name])
      differences[name] = fmt::format("{} is {} there and {} here", name, to_string(type), to_string(wanted[name]));
  }
  return differences;
}

void refuse_any(const Differences& differences, const Path& folder, const char* remedy) {
  constexpr std::size_t kMostNamed = 4;
  if (differences.empty()) return;
  std::vector<std::string> named;
  for (const auto& entry : differences) {
    if (named.size() < kMostNamed) named.push_back(entry.second);
  }
  refuse("{} holds another model, with {} that {}: {}. {}", folder.string(),
         count_of(std::ssize(differences), "tensor"), differences.size() == 1 ? "differs" : "differ",
         fmt::join(named, "; "), remedy);
}

bool is_token_table(const std::string& name) { return name == "embedding.tokens" || name == "head.weight"; }

/// The tensors as a language model of the `saved` vocabulary has them, where that is smaller.
TensorTypes before_growth(TensorTypes wanted, const Config& saved) {
  const auto* model = std::get_if<LanguageModelConfig>(&saved.model);
  for (auto& [name, type] : wanted) {
    if (model != nullptr && is_token_table(name))
      type.shape = {std::min(type.shape[0], model->vocabulary.value()), type.shape[1]};
  }
  return wanted;
}

/// See SavedModel::check().
std::set<std::string> check_but_for_head(Differences differences, const Path& folder, const Config& config,
                                         const TensorTypes& wanted, SavedModel::Head head) {
  std::set<std::string> afresh = tensors_under("head.", wanted);
  // New prompts change what the head reads.
  if (!has_prompts(config.model)) afresh.merge(tensors_under("prompts.", wanted));
  const auto in_head = [&](const auto& difference) { return afresh.contains(difference.first); };
  if (head == SavedModel::Head::kMustFit || std::erase_if(differences, in_head) == 0) afresh.clear();
  refuse_any(differences, folder, "Leave the keys of `model` and data.image_size to it, or use another model");
  return afresh;
}

}  // namespace

bool is_from_hub(const Path& model) { return !is_checkpoint(model) && hub::is_model_folder(model); }

SavedModel::SavedModel(const Path& model) : folder_(model) {
  if (is_from_hub(model)) {
    hub_.emplace(folder_);
    return;
  }
  read_model(model, [&](const Path& folder) { folder_ = checkpoint_.emplace(folder).folder(); });
  if (folder_.parent_path() != model / kCheckpoints) return;
  const Manifest& manifest = checkpoint_->manifest();
  const std::string which = manifest.metrics.empty() ? "newest" : "best in " + manifest.metrics.begin()->first;
  log::info("taking the run's {}, of step {}: {}", which, manifest.step, folder_.string());
}

hub::Heritage SavedModel::heritage() const {
  return hub_ ? hub::Heritage(folder_, hub_->tensors()) : hub::Heritage(checkpoint_->attachments());
}

std::set<std::string> SavedModel::check(TensorTypes wanted, Head head) const {
  if (head == Head::kMayDiffer) wanted = before_growth(std::move(wanted), Config::from_resolved(config()));
  return check_but_for_head(hub_ ? hub_->differences(wanted) : differences_of(checkpoint_->model().tensors(), wanted),
                            folder_, Config::from_resolved(config()), wanted, head);
}

std::vector<float> SavedModel::read(const std::string& name, const Shape& shape) const {
  const Shape stored = is_token_table(name)
                           ? before_growth({{name, f32(shape)}}, Config::from_resolved(config())).at(name).shape
                           : shape;
  std::vector<float> values = hub_ ? hub_->read(name, stored) : checkpoint_->model().read_floats(name);
  if (stored == shape) return values;
  // With the mean of the old rows, a new token hardly changes the others' probabilities (Hewitt 2021).
  std::vector<double> mean(shape.elements() / shape[0]);
  for (std::size_t at = 0; at < values.size(); ++at)
    mean[at % mean.size()] += values[at] / static_cast<double>(stored[0]);
  values.reserve(shape.elements());
  while (std::ssize(values) < shape.elements()) values.insert(values.end(), mean.begin(), mean.end());
  log::info("{} grows from {} to {} rows", name, stored[0], shape[0]);
  return values;
}

std::set<std::string> tensors_under(const std::string& prefix, const TensorTypes& tensors) {
  std::set<std::string> names;
  for (const auto& entry : tensors) {
    if (entry.first.starts_with(prefix)) names.insert(entry.first);
  }
  return names;
}

void check_described_model(const Path& folder, const Config& config, const TensorTypes& described,
                           const TensorTypes& wanted) {
  check_but_for_head(differences_of(described, before_growth(wanted, config)), folder, config, wanted,
                     SavedModel::Head::kMayDiffer);
}

void check_architecture(const Checkpoint& checkpoint, const TensorTypes& wanted) {
  refuse_any(differences_of(checkpoint.model().tensors(), wanted), checkpoint.folder(),
             "Undo the change to the model, or start a new run");
}

std::string describe_pretrained(const Path& pretrained) {
  if (is_from_hub(pretrained)) {
    // A pixel's shift is nothing to fine-tuning, and an export's processor can then crop as training did.
    const Config config = hub::ModelFolder(pretrained).config();
    const ClassifierConfig* classifier = classifier_of(config.model);
    const bool crops_as_timm =
        classifier != nullptr && classifier->preprocessing.resize == Preprocessing::Resize::kTimmCrop;
    return crops_as_timm ? Config::from_resolved(config.resolved, {{"model.resize", "auto"}}).resolved
                         : config.resolved;
  }
  if (!is_present(pretrained)) {
    refuse("there is no folder {}; check the path, or download a model with a checkout's scripts/fetch-model",
           pretrained.string());
  }
  std::string config;
  read_model(pretrained, [&](const Path& folder) { config = read_checkpoint_manifest(folder).config; });
  return config;
}

}  // namespace lockstep
