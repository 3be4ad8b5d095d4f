#include "lockstep/replica/weights.h"

#include <fmt/ranges.h>

#include <algorithm>

#include "lockstep/core/log.h"
#include "lockstep/core/units.h"
#include "lockstep/ops/update.h"
#include "lockstep/optim/optimizer.h"
#include "lockstep/saved/tokenizers.h"
#include "replica/initial_values.h"

namespace lockstep {
namespace {

constexpr int64_t kFloatBytes = sizeof(float);

using Source = std::function<void(const std::string& name, int64_t offset, std::span<std::byte> piece)>;

/// The parameter to which a tensor of the optimizer belongs, such as "head.weight" for "head.weight.moment1".
std::string owner_of(const std::string& tensor) { return tensor.substr(0, tensor.rfind('.')); }

bool is_start(const std::string& tensor) { return tensor == start_name(owner_of(tensor)); }

/// The optimizer's state and the averages.
TensorTypes optimizer_tensors(const JobPlan& plan) {
  TensorTypes tensors = plan.states.sharded;
  for (const State& state : plan.states) {
    const bool is_kept = state.kind == StateKind::kOptimizer || state.kind == StateKind::kAverage;
    if (is_kept && state.part_of.empty()) tensors[state.name] = state.logical_type();
  }
  return tensors;
}

/// What a checkpoint holds of optimizer_tensors(). A start of 0 goes without saying.
TensorTypes optimizer_tensors_to_save(Replica& replica) {
  TensorTypes tensors = optimizer_tensors(replica.plan());
  std::erase_if(tensors, [&](const auto& tensor) {
    return is_start(tensor.first) &&
           replica.executor().read_scalar<int64_t>(replica.plan().states.at(tensor.first)) == 0;
  });
  return tensors;
}

/// Collective. The tensors of `wanted` that the checkpoint has, in the same type.
TensorTypes found_in(const Checkpoint* checkpoint, const TensorTypes& wanted, const Cluster& cluster) {
  std::vector<std::uint8_t> is_there(wanted.size());
  if (cluster.is_root()) {
    const TensorTypes& saved = checkpoint->optimizer().tensors();
    std::ranges::transform(wanted, is_there.begin(), [&](const auto& tensor) {
      return saved.contains(tensor.first) && saved.at(tensor.first) == tensor.second;
    });
  }
  cluster.broadcast(std::as_writable_bytes(std::span(is_there)));
  TensorTypes found;
  std::size_t index = 0;
  for (const auto& tensor : wanted) {
    if (is_there[index++] != 0) found.insert(tensor);
  }
  return found;
}

/// Describes some tensors for the log, such as "5 tensors (a, b, c, ...)".
std::string name_a_few(const std::set<std::string>& names) {
  constexpr int64_t kMostNamed = 3;
  const int64_t named = std::min(kMostNamed, std::ssize(names));
  return fmt::format("{} ({}{})", count_of(std::ssize(names), "tensor"),
                     fmt::join(names.begin(), std::next(names.begin(), named), ", "),
                     named < std::ssize(names) ? ", ..." : "");
}

/// Makes the `missing` state count its steps from now on, as Adam's bias correction needs, and says what starts afresh.
/// A missing average already is a copy of its weight.
void start_afresh(Replica& replica, const TensorTypes& missing) {
  const StateTable& states = replica.plan().states;
  std::set<std::string> without_state;
  std::set<std::string> without_average;
  for (const auto& tensor : missing) {
    const std::string owner = owner_of(tensor.first);
    if (is_start(tensor.first) || states.find(owner) == nullptr || owner == tensor.first) continue;
    (tensor.first == average_name(owner) ? without_average : without_state).insert(owner);
  }
  const auto updates =
      replica.executor().read_scalar<int64_t>(states.at(kUpdateCounters), ops::PrepareUpdate::kUpdates);
  for (const std::string& parameter : without_state) {
    if (const State* start = states.find(start_name(parameter))) replica.executor().write_scalar(*start, updates);
  }
  if (!without_state.empty()) {
    log::warn("the checkpoint lacks this optimizer's state for {}, so that state starts afresh",
              name_a_few(without_state));
  }
  if (!without_average.empty()) {
    log::info("the checkpoint has no average of {}, so that average starts afresh", name_a_few(without_average));
  }
}

/// For each part that this rank holds of a tensor's piece, calls copy(state, the part's bytes within the piece, the
/// part's first element in the state). The piece starts at byte `offset` of the tensor.
template <class Copy>
void for_each_own_part(const StateTable& states, const std::string& name, int64_t offset, std::span<std::byte> piece,
                       const Copy& copy) {
  if (const State* whole = states.find(name)) return copy(*whole, piece, offset / size_of(whole->type.dtype));
  for (const State& state : states) {
    const int64_t begin = std::max(offset, state.part_offset);
    const int64_t end = std::min(offset + std::ssize(piece), state.part_offset + state.type.bytes());
    if (state.part_of != name || begin >= end) continue;
    copy(state, piece.subspan(begin - offset, end - begin), (begin - state.part_offset) / size_of(state.type.dtype));
  }
}

/// Rank 0 gets each piece from `source`, and all ranks write it.
void distribute(Replica& replica, const Cluster& cluster, const TensorTypes& tensors, const Source& source) {
  std::vector<float> buffer(kPieceBytes / kFloatBytes);
  for (const auto& [name, type] : tensors) {
    const State* weight = replica.plan().states.find(name);
    if (weight != nullptr && !weight->is_of_model()) weight = nullptr;
    for (int64_t offset = 0; offset < type.bytes(); offset += kPieceBytes) {
      const auto floats = std::span(buffer).first(std::min(kPieceBytes, type.bytes() - offset) / kFloatBytes);
      const auto piece = std::as_writable_bytes(floats);
      cluster.on_root([&, &name = name] {
        source(name, offset, piece);
        if (weight != nullptr && replica.frozen_originals())
          replica.frozen_originals()->keep(*weight, offset / kFloatBytes, floats);
      });
      cluster.broadcast(piece);
      if (weight != nullptr) {
        replica.executor().write_floats(*weight, floats, offset / kFloatBytes);
        continue;
      }
      for_each_own_part(replica.plan().states, name, offset, piece, [&](const State& state, auto part, int64_t first) {
        replica.executor().write(state, part, first);
      });
    }
  }
}

void copy_piece(std::span<const float> whole, int64_t offset, std::span<std::byte> piece) {
  std::ranges::copy(std::as_bytes(whole).subspan(offset, piece.size()), piece.begin());
}

/// Whether a class that both models know has another label now.
bool labels_have_moved(const Model* before, const Model* now) {
  if (now->as<ImageClassifier>() == nullptr) return false;
  const std::vector<std::string>& old_names = before->as<ImageClassifier>()->class_names;
  const std::vector<std::string>& names = now->as<ImageClassifier>()->class_names;
  const std::set known(old_names.begin(), old_names.end());
  for (std::size_t label = 0; label < std::min(names.size(), old_names.size()); ++label) {
    if (names[label] != old_names[label] && known.contains(names[label])) return true;
  }
  return false;
}

using nn::kTokenTable;

/// Finds the embedding table in a file: its only tensor, or the one with the table's name.
std::string find_table(const Path& path, const Shape& shape) {
  if (path.extension() == ".npy") {
    refuse(R"({} must be converted first: safetensors.numpy.save_file({{"table": numpy.load(OLD).astype("f4")}}, NEW))",
           path.string());
  }
  const SafetensorsReader file(path);
  const TensorTypes& tensors = file.tensors();
  const auto table = tensors.size() == 1 ? tensors.begin() : tensors.find(kTokenTable);
  if (table == tensors.end()) refuse("{} must hold one tensor, or one named {}", path.string(), kTokenTable);
  if (table->second.shape != shape) {
    refuse("{} holds {}, and the model's vocabulary and width need {}", path.string(), to_string(table->second.shape),
           to_string(shape));
  }
  return table->first;
}

}  // namespace

void initialize_weights(Replica& replica, const Cluster& cluster, std::uint64_t seed) {
  distribute(replica, cluster, model_tensors(replica.plan().states),
             [&](const std::string& name, int64_t offset, auto piece) {
               fill_initial(seed, replica.plan().states.at(name), offset, piece);
             });
  replica.round_weights();
}

void load_weights(Replica& replica, const Cluster& cluster, const SavedModel* model,
                  const std::set<std::string>& afresh, std::uint64_t seed) {
  std::vector<float> whole;
  distribute(replica, cluster, model_tensors(replica.plan().states),
             [&](const std::string& name, int64_t offset, auto piece) {
               const State& state = replica.plan().states.at(name);
               if (afresh.contains(state.name)) return fill_initial(seed, state, offset, piece);
               if (offset == 0) whole = model->read(state);
               copy_piece(whole, offset, piece);
             });
  replica.round_weights();
}

FirstWeights::FirstWeights(const Config& config, const JobPlan& plan, const Cluster& cluster)
    : config_(config), cluster_(cluster) {
  if (const std::optional<Path> file = embedding_file_of(config)) {
    cluster.on_root([&] {
      embeddings_ = at_place("model.embedding_file", [&] {
        const std::string table = find_table(*file, plan.states.at(kTokenTable).logical_shape);
        return SafetensorsReader(*file).read_floats(table);
      });
    });
  }
  if (!config.pretrained) return;
  cluster.on_root([&] {
    at_place("model.pretrained", [&] {
      afresh_ = pretrained_.emplace(*config.pretrained).check(plan.states, SavedModel::Head::kMayDiffer);
    });
    log::info("starting from {}", pretrained_->folder().string());
    const auto adapter =
        std::ranges::find_if(afresh_, [&](const std::string& name) { return plan.states.at(name).traits.is_adapter; });
    if (adapter != afresh_.end()) {
      log::info("the pretrained model has no {}, so they and the head are started afresh",
                adapter->substr(0, adapter->find('.')));
    } else if (!afresh_.empty()) {
      log::info("the pretrained model has no head for {} classes, so the head is started afresh",
                plan.states.at(*afresh_.begin()).logical_shape[0]);
    } else if (labels_have_moved(pretrained_->config().model.get(), config.model.get())) {
      for (const State& state : plan.states) {
        if (state.traits.is_head) afresh_.insert(state.name);
      }
      log::info(
          "the pretrained model has these classes in another order, so the head is started afresh; to keep it, state "
          "model.class_names");
    }
  });
}

void check_first_weights(const Config& config, const JobPlan& plan) {
  if (const std::optional<Path> file = embedding_file_of(config)) {
    at_place("model.embedding_file", [&] { find_table(*file, plan.states.at(kTokenTable).logical_shape); });
  }
  if (!config.pretrained) return;
  at_place("model.pretrained", [&] {
    const Path& folder = *config.pretrained;
    if (!is_from_hub(folder) || hub::has_weights(folder)) {
      SavedModel(folder).check(plan.states, SavedModel::Head::kMayDiffer);
    } else {
      check_described_model(folder, hub::read_config(folder), plan.states);
    }
  });
}

hub::SourceMetadata FirstWeights::source_metadata(const TokenizerFiles& tokenizer) const {
  if (!pretrained_) return {};
  hub::SourceMetadata metadata = pretrained_->source_metadata();
  const TokenizerChoice* choice = config_.data->tokenizer();
  if (choice != nullptr && choice->is_stated() && !is_tokenizer_of(*config_.pretrained, tokenizer)) {
    metadata.forget_tokens();
  }
  return metadata;
}

void FirstWeights::load(Replica& replica) const {
  if (config_.pretrained) {
    load_weights(replica, cluster_, pretrained_ ? &*pretrained_ : nullptr, afresh_, config_.train.seed);
  } else {
    initialize_weights(replica, cluster_, config_.train.seed);
  }
  if (!embedding_file_of(config_)) return;
  distribute(replica, cluster_, {{kTokenTable, f32(replica.plan().states.at(kTokenTable).logical_shape)}},
             [&](const std::string& /*table*/, int64_t offset, auto piece) { copy_piece(embeddings_, offset, piece); });
  replica.round_weights();
}

void restore_weights(Replica& replica, const Cluster& cluster, const Checkpoint* checkpoint) {
  const auto from = [&](const SafetensorsReader& (Checkpoint::*file)() const) -> Source {
    return
        [=](const std::string& name, int64_t offset, auto piece) { (checkpoint->*file)().read(name, offset, piece); };
  };
  distribute(replica, cluster, model_tensors(replica.plan().states), from(&Checkpoint::model));
  replica.round_weights();

  TensorTypes wanted = optimizer_tensors(replica.plan());
  const TensorTypes found = found_in(checkpoint, wanted, cluster);
  distribute(replica, cluster, found, from(&Checkpoint::optimizer));
  std::erase_if(wanted, [&](const auto& tensor) { return found.contains(tensor.first); });
  start_afresh(replica, wanted);
}

CheckpointContents checkpoint_contents(Replica& replica, FrozenWeights frozen) {
  return {model_tensors(replica.plan().states), optimizer_tensors_to_save(replica),
          [&replica, frozen](const std::string& name, int64_t offset, std::span<std::byte> piece) {
            if (const State* weight = replica.plan().states.find(name); weight != nullptr && weight->is_of_model()) {
              const std::span floats(reinterpret_cast<float*>(piece.data()), piece.size() / kFloatBytes);
              replica.executor().read_floats(*weight, floats, offset / kFloatBytes);
              if (frozen == FrozenWeights::kOriginal && replica.frozen_originals())
                replica.frozen_originals()->restore(name, offset / kFloatBytes, floats);
              return;
            }
            for_each_own_part(
                replica.plan().states, name, offset, piece,
                [&](const State& state, auto part, int64_t first) { replica.executor().read(state, part, first); });
          }};
}

}  // namespace lockstep
