#include "lockstep/replica/first_weights.h"

#include <algorithm>

#include "lockstep/core/log.h"
#include "lockstep/replica/weights.h"
#include "lockstep/saved/run_files.h"
#include "lockstep/saved/tokenizers.h"
#include "lockstep/text/folding.h"
#include "lockstep/text/records.h"

namespace lockstep {
namespace {

/// A number, or an id of WordNet such as ImageNet's folders have, says nothing of its class.
bool are_all_other_classes(const std::vector<std::string>& old_names, const std::vector<std::string>& names) {
  const auto is_telling = [](const std::string& name) {
    return !whole_number_in(name.substr(name.starts_with('n') ? 1 : 0));
  };
  std::set<std::string> known;
  for (const std::string& name : old_names) {
    if (is_telling(name)) known.insert(folded(name));
  }
  const auto is_new = [&](const std::string& name) { return is_telling(name) && !known.contains(folded(name)); };
  return !known.empty() && !names.empty() && std::ranges::all_of(names, is_new);
}

/// Whether a class that both models know has another label now, or they have no class's name in common.
bool labels_have_moved(const Model* before, const Model* now) {
  if (now->as<Classifier>() == nullptr) return false;
  const std::vector<std::string>& old_names = before->as<Classifier>()->class_names;
  const std::vector<std::string>& names = now->as<Classifier>()->class_names;
  const std::set known(old_names.begin(), old_names.end());
  for (std::size_t label = 0; label < std::min(names.size(), old_names.size()); ++label) {
    if (names[label] != old_names[label] && known.contains(names[label])) return true;
  }
  return now->as<ImageClassifier>() != nullptr && are_all_other_classes(old_names, names);
}

void refuse_base_in_run_folder(const Config& config, const Path& base) {
  if (!config.model->policy.has_base || !config.output_dir) return;
  namespace fs = std::filesystem;
  const Path relative =
      fs::weakly_canonical(base).lexically_relative(fs::weakly_canonical(*config.output_dir / kCheckpoints));
  if (*relative.begin() == "..") return;
  refuse("the adapters need their base, {}, which this run would replace; choose another folder with --output",
         base.string());
}

/// A run that goes on from other adapters names their base as its own, so that it outlives their checkpoint.
Path base_folder(const SavedModel& pretrained, const Config& config, const StateTable& states) {
  const bool is_rounded = pretrained.config().model->policy.quantizes && !config.model->policy.quantizes;
  const auto is_of_root = [&](const State& state) { return !state.is_of_base || pretrained.has_from_root(state); };
  return !is_rounded && std::ranges::all_of(states, is_of_root) ? pretrained.root_folder() : pretrained.folder();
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
    refuse_base_in_run_folder(config, pretrained_->folder());
    const auto first_afresh = [&](bool Traits::*trait) {
      return std::ranges::find_if(afresh_, [&](const std::string& name) { return plan.states.at(name).traits.*trait; });
    };
    const auto adapter = first_afresh(&Traits::is_adapter);
    const auto head = first_afresh(&Traits::is_head);
    if (adapter != afresh_.end()) {
      log::info("the pretrained model has no {}, so that and the head are started afresh",
                adapter->substr(0, adapter->find('.')));
    } else if (head != afresh_.end()) {
      log::info("the pretrained model has no head for {} classes, so the head is started afresh",
                plan.states.at(*head).logical_shape[0]);
    } else if (labels_have_moved(pretrained_->config().model.get(), config.model.get())) {
      for (const State& state : plan.states) {
        if (state.is_of_model() && state.traits.is_head) afresh_.insert(state.name);
      }
      log::info(
          "the pretrained model has other classes, or these in another order, so the head is started afresh; to keep "
          "it, state model.class_names");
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

bool FirstWeights::has_new_head(const StateTable& states) const {
  return cluster_.broadcast_flag(
      std::ranges::any_of(afresh_, [&](const std::string& name) { return states.at(name).traits.is_head; }));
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

std::optional<BaseModel> FirstWeights::load(Replica& replica) const {
  std::optional<BaseModel> base;
  if (pretrained_ && config_.model->policy.has_base)
    base.emplace(base_folder(*pretrained_, config_, replica.plan().states));
  if (config_.pretrained) {
    load_weights(replica, cluster_, pretrained_ ? &*pretrained_ : nullptr, afresh_, config_.train.seed,
                 base ? &*base : nullptr);
  } else {
    initialize_weights(replica, cluster_, config_.train.seed);
  }
  if (!embedding_file_of(config_)) return base;
  replace_weights(replica, cluster_, {{kTokenTable, embeddings_}});
  return base;
}

}  // namespace lockstep
