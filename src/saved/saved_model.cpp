#include "lockstep/saved/saved_model.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <cmath>

#include "lockstep/core/log.h"
#include "lockstep/core/units.h"
#include "lockstep/image/image.h"
#include "lockstep/saved/run_files.h"
#include "saved/merge_adapters.h"
#include "saved/resize_positions.h"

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

/// Gives a table of positions the grid that it has in the `saved` model. The table in the optional `folder` may be for
/// larger images than its processor makes, and is then square.
State before_resizing(State tensor, const Config& saved, const hub::ModelFolder* folder) {
  const auto* model = saved.model->as<ImageClassifier>();
  if (!tensor.traits.grid || model == nullptr) return tensor;
  Traits::PatchGrid& grid = *tensor.traits.grid;
  grid.rows = model->preprocessing.size.at(0) / grid.patch;
  grid.columns = model->preprocessing.size.at(1) / grid.patch;
  if (const int64_t rows = folder != nullptr ? folder->stored_rows(tensor) : 0;
      rows > 1 && rows != 1 + grid.rows * grid.columns)
    grid.rows = grid.columns = std::llround(std::sqrt(rows - 1));
  tensor.logical_shape = {1 + grid.rows * grid.columns, tensor.logical_shape.back()};
  return tensor;
}

bool is_new_adapter(const State& tensor, const Config& saved, SavedModel::Head head) {
  return tensor.traits.low_rank && !saved.model->policy.lora && head == SavedModel::Head::kMayDiffer;
}

/// What the saved model must have.
std::vector<State> expected_tensors(const StateTable& wanted, const Config& saved, SavedModel::Head head,
                                    const hub::ModelFolder* folder = nullptr) {
  std::vector<State> tensors;
  for (const State& state : wanted) {
    if (state.is_of_model() && !is_new_adapter(state, saved, head))
      tensors.push_back(
          before_resizing(head == SavedModel::Head::kMayDiffer ? before_growth(state, saved) : state, saved, folder));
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
    const bool is_missing = !saved.contains(tensor.name) && differences.contains(tensor.name);
    if (tensor.traits.is_head || (tensor.traits.is_adapter && is_missing)) afresh.insert(tensor.name);
  }
  const auto in_head = [&](const auto& difference) { return afresh.contains(difference.first); };
  if (head == SavedModel::Head::kMustFit && std::ranges::all_of(differences, in_head))
    refuse_any(differences, folder, "It has no head for this use; fine-tune it first");
  if (head == SavedModel::Head::kMustFit || std::erase_if(differences, in_head) == 0) afresh.clear();
  refuse_any(differences, folder, "Leave the keys of `model` to it, or use another model");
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

SavedModel::SavedModel(const Path& model, const std::optional<Path>& base) : folder_(model) {
  if (is_from_hub(model)) {
    config_ = hub_.emplace(folder_).config();
  } else {
    read_model(model, [&](const Path& folder) { folder_ = checkpoint_.emplace(folder).folder(); });
    config_ = at_place(folder_.string(), [&] { return Config::from_text(checkpoint_->manifest().config); });
  }
  const ParameterPolicy& policy = config_.model->policy;
  if (policy.lora || policy.quantizes) tuned_states_ = states_of(*config_.model);
  if (policy.has_base) base_.emplace(*checkpoint_, base);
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
  return hub_ ? hub::SourceMetadata(hub_->base_folder(), hub_->tensors())
              : hub::SourceMetadata(checkpoint_->attachments());
}

std::set<std::string> SavedModel::check(const StateTable& wanted, Head head) const {
  const std::vector<State> expected = expected_tensors(wanted, config_, head, hub_folder());
  TensorTypes saved = hub_ ? TensorTypes{} : checkpoint_->model().tensors();
  const bool wants_adapters = std::ranges::any_of(wanted, [](const State& state) { return state.traits.has_adapters; });
  for (const State& own : tuned_states_) {
    if (own.is_of_base) saved[own.name] = own.saved_type();
    if (own.traits.low_rank && !wants_adapters) saved.erase(own.name);
  }
  std::set<std::string> afresh = check_but_for_head(
      hub_ ? hub_->differences(expected) : differences_of(saved, types_of(expected)), folder_, saved, expected, head);
  for (const State& state : wanted) {
    if (state.is_of_model() && is_new_adapter(state, config_, head)) afresh.insert(state.name);
  }
  if (base_) base_->open(tuned_states_);
  return afresh;
}

Path SavedModel::root_folder() const {
  if (base_) return base_->open(tuned_states_).root_folder();
  return std::filesystem::absolute(hub_ ? hub_->base_folder() : folder_);
}

bool SavedModel::has_from_root(const State& tensor) const {
  const State* own = tuned_states_.find(tensor.name);
  if (!config_.model->policy.lora) return !tensor.traits.low_rank;
  if (base_) return own != nullptr && own->is_of_base && base_->open(tuned_states_).has_from_root(tensor);
  return hub_ && !hub_->is_of_adapter(tensor);
}

std::vector<float> SavedModel::read_stored(const State& tensor) const {
  if (hub_) return hub_->read(tensor);
  const State* own = tuned_states_.find(tensor.name);
  return own != nullptr && own->is_of_base ? base_->read(*own) : read_for_evaluation(*checkpoint_, tensor.name);
}

void SavedModel::merge_adapters(const State& weight, std::span<float> values) const {
  const Lora& lora = config_.model->policy.lora.value();
  std::vector<float> a;  // Each A is declared right before its B.
  for (const State& adapter : tuned_states_) {
    const std::optional<Traits::LowRank>& low_rank = adapter.traits.low_rank;
    if (!low_rank || low_rank->weight != weight.name) continue;
    if (low_rank->is_a) {
      a = read_stored(adapter);
    } else {
      add_low_rank_product(values.subspan(low_rank->first_row * weight.logical_shape[1]), read_stored(adapter), a,
                           static_cast<int>(lora.rank), lora.scale());
    }
  }
}

std::vector<float> SavedModel::read(const State& wanted) const {
  if (const std::optional<Traits::PatchGrid>& grid = wanted.traits.grid) {
    const State table = before_resizing(wanted, config_, hub_folder());
    if (table.traits.grid == grid) return read_stored(table);
    return resize_positions(read_stored(table), table.traits.grid.value(), *grid, hub_ && hub_->is_of_timm());
  }
  const State saved = wanted.traits.has_token_rows ? before_growth(wanted, config_) : wanted;
  std::vector<float> values = read_stored(saved);
  if (const State* own = tuned_states_.find(wanted.name)) {
    if (own->is_nf4() && !wanted.is_nf4()) round_to_nf4(values);
    if (own->traits.has_adapters && !wanted.traits.has_adapters) merge_adapters(*own, values);
  }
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

TensorTypes saved_model_tensors(const StateTable& states) {
  TensorTypes tensors = model_tensors(states);
  std::erase_if(tensors, [&](const auto& tensor) { return !states.at(tensor.first).is_saved(); });
  return tensors;
}

std::optional<Path> stated_base(const std::vector<Setting>& settings) {
  const auto last = std::ranges::find(settings.rbegin(), settings.rend(), "model.pretrained", &Setting::key);
  if (last == settings.rend() || !last->value.is_string()) return {};
  return std::filesystem::absolute(last->value.get<std::string>());
}

void check_described_model(const Path& folder, const Config& config, const StateTable& wanted) {
  const TensorTypes described = model_tensors(states_of(*config.model));
  const std::vector<State> expected = expected_tensors(wanted, config, SavedModel::Head::kMayDiffer);
  check_but_for_head(differences_of(described, types_of(expected)), folder, described, expected,
                     SavedModel::Head::kMayDiffer);
}

void check_architecture(const Checkpoint& checkpoint, const StateTable& wanted) {
  refuse_any(differences_of(checkpoint.model().tensors(), saved_model_tensors(wanted)), checkpoint.folder(),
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
    refuse(
        "there is no folder {}; check the path, or download a model with fetch-model, which a checkout has in scripts",
        pretrained.string());
  }
  std::string config;
  read_model(pretrained, [&](const Path& folder) { config = read_checkpoint_manifest(folder).config; });
  return Config::from_text(config);
}

}  // namespace lockstep
