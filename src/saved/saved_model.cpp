#include "lockstep/saved/saved_model.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "lockstep/core/log.h"
#include "lockstep/core/units.h"
#include "lockstep/image/image.h"
#include "lockstep/saved/run_files.h"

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

/// Shrinks a tensor with a row for each token to the `saved` model's vocabulary, if that is smaller.
State before_growth(State tensor, const Config& saved) {
  const auto* model = saved.model->as<TextModel>();
  if (model == nullptr || !tensor.traits.has_token_rows) return tensor;
  const Shape& shape = tensor.logical_shape;
  tensor.logical_shape = shape.without_front().prepended(std::min(shape[0], model->vocabulary.value()));
  return tensor;
}

/// What the saved model must have.
std::vector<State> expected_tensors(const StateTable& wanted, const Config& saved, SavedModel::Head head) {
  std::vector<State> tensors;
  for (const State& state : wanted) {
    if (state.is_of_model())
      tensors.push_back(head == SavedModel::Head::kMayDiffer ? before_growth(state, saved) : state);
  }
  return tensors;
}

TensorTypes types_of(const std::vector<State>& tensors) {
  TensorTypes types;
  for (const State& tensor : tensors) types[tensor.name] = f32(tensor.logical_shape);
  return types;
}

/// Implements SavedModel::check(). `saved` lists the stored tensors, if they have Lockstep's names.
std::set<std::string> check_but_for_head(Differences differences, const Path& folder, const TensorTypes& saved,
                                         const std::vector<State>& wanted, SavedModel::Head head) {
  std::set<std::string> afresh;
  // New adapters change the head's input, so the head and the adapters are initialized afresh together.
  for (const State& tensor : wanted) {
    if (tensor.traits.is_head || (tensor.traits.is_adapter && !saved.contains(tensor.name))) afresh.insert(tensor.name);
  }
  const auto in_head = [&](const auto& difference) { return afresh.contains(difference.first); };
  if (head == SavedModel::Head::kMustFit || std::erase_if(differences, in_head) == 0) afresh.clear();
  refuse_any(differences, folder, "Leave the keys of `model` and data.image_size to it, or use another model");
  return afresh;
}

std::vector<float> read_for_evaluation(const Checkpoint& checkpoint, const std::string& name) {
  const std::string average = average_name(name);
  if (!checkpoint.optimizer().tensors().contains(average)) return checkpoint.model().read_floats(name);
  if (checkpoint.optimizer().tensors().at(average) != checkpoint.model().tensors().at(name)) {
    refuse("{}: {} and {} differ in type; use another checkpoint", checkpoint.folder().string(), name, average);
  }
  return checkpoint.optimizer().read_floats(average);
}

}  // namespace

bool is_from_hub(const Path& model) { return !is_checkpoint(model) && hub::is_model_folder(model); }

SavedModel::SavedModel(const Path& model) : folder_(model) {
  if (is_from_hub(model)) {
    config_ = hub_.emplace(folder_).config();
    return;
  }
  read_model(model, [&](const Path& folder) { folder_ = checkpoint_.emplace(folder).folder(); });
  config_ = at_place(folder_.string(), [&] { return Config::from_text(checkpoint_->manifest().config); });
  if (folder_.parent_path() != model / kCheckpoints) return;
  const Manifest& manifest = checkpoint_->manifest();
  const std::string which =
      manifest.metrics.empty() ? "newest checkpoint" : "checkpoint with the best " + manifest.metrics.begin()->first;
  log::info("using the run's {}, from step {}: {}", which, manifest.step, folder_.string());
}

std::vector<Setting> SavedModel::implied_settings() const {
  if (!checkpoint_ || config_.model->as<ImageClassifier>() == nullptr) return {};
  if (Json::parse(checkpoint_->manifest().config)["model"].contains("white_level")) return {};
  return {{"model.white_level", image::kFullWhiteLevel}};
}

hub::SourceMetadata SavedModel::source_metadata() const {
  return hub_ ? hub::SourceMetadata(folder_, hub_->tensors()) : hub::SourceMetadata(checkpoint_->attachments());
}

std::set<std::string> SavedModel::check(const StateTable& wanted, Head head) const {
  const std::vector<State> expected = expected_tensors(wanted, config_, head);
  if (hub_) return check_but_for_head(hub_->differences(expected), folder_, {}, expected, head);
  const TensorTypes& saved = checkpoint_->model().tensors();
  return check_but_for_head(differences_of(saved, types_of(expected)), folder_, saved, expected, head);
}

std::vector<float> SavedModel::read(const State& wanted) const {
  const State saved = wanted.traits.has_token_rows ? before_growth(wanted, config_) : wanted;
  std::vector<float> values = hub_ ? hub_->read(saved) : read_for_evaluation(*checkpoint_, wanted.name);
  const Shape& stored = saved.logical_shape;
  const Shape& shape = wanted.logical_shape;
  if (stored == shape) return values;
  // With the mean of the old rows, a new token hardly changes the others' probabilities (Hewitt 2021).
  std::vector<double> mean(shape.elements() / shape[0]);
  for (std::size_t at = 0; at < values.size(); ++at)
    mean[at % mean.size()] += values[at] / static_cast<double>(stored[0]);
  values.reserve(shape.elements());
  while (std::ssize(values) < shape.elements()) values.insert(values.end(), mean.begin(), mean.end());
  log::info("{} grows from {} to {} rows", wanted.name, stored[0], shape[0]);
  return values;
}

TensorTypes model_tensors(const StateTable& states) {
  TensorTypes tensors;
  for (const State& state : states) {
    if (state.is_of_model()) tensors[state.name] = f32(state.logical_shape);
  }
  return tensors;
}

StateTable states_of(const Model& model) {
  StateTable states;
  Builder builder{states};
  model.declare_parameters(Scope(builder));
  return states;
}

void check_described_model(const Path& folder, const Config& config, const StateTable& wanted) {
  const TensorTypes described = model_tensors(states_of(*config.model));
  const std::vector<State> expected = expected_tensors(wanted, config, SavedModel::Head::kMayDiffer);
  check_but_for_head(differences_of(described, types_of(expected)), folder, described, expected,
                     SavedModel::Head::kMayDiffer);
}

void check_architecture(const Checkpoint& checkpoint, const StateTable& wanted) {
  refuse_any(differences_of(checkpoint.model().tensors(), model_tensors(wanted)), checkpoint.folder(),
             "Undo the change to the model, or start a new run");
}

Config describe_pretrained(const Path& pretrained) {
  if (is_from_hub(pretrained)) {
    // Replace timm's crop with the plain one. A shift of one pixel does not matter to fine-tuning, and an export's
    // processor can then crop as training did.
    const Config config = hub::ModelFolder(pretrained).config();
    const auto* classifier = config.model->as<ImageClassifier>();
    const bool crops_as_timm =
        classifier != nullptr && classifier->preprocessing.resize == Preprocessing::Resize::kTimmCrop;
    return crops_as_timm ? config.with({{"model.resize", "auto"}}) : config;
  }
  if (!is_present(pretrained)) {
    refuse("there is no folder {}; check the path, or download a model with a checkout's scripts/fetch-model",
           pretrained.string());
  }
  std::string config;
  read_model(pretrained, [&](const Path& folder) { config = read_checkpoint_manifest(folder).config; });
  return Config::from_text(config);
}

}  // namespace lockstep
