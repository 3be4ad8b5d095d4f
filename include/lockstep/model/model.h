#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "lockstep/graph/parameter_policy.h"

/// What commands and tasks know of a model: its kind, and never its family. The kinds are in kinds.h.
namespace lockstep {

class Keys;
class Scope;
class StateTable;
class Model;
struct HubForm;

enum class ModelKind : std::uint8_t { kImageClassifier, kTextDecoder, kTextEncoder, kTranslator, kGraphSearcher };

/// What a file in src/models defines, as `Family family()` in a namespace that is named after the file.
struct Family {
  /// `Class` derives from one of the kinds, and reads its keys in its constructor.
  template <class Class>
  static Family of(const char* name, std::vector<HubForm> (*hub_forms)() = nullptr) {
    return {name, Class::kKind, [](Keys& keys) -> std::shared_ptr<Model> { return std::make_shared<Class>(keys); },
            hub_forms};
  }

  const char* name;  ///< The value of model.type.
  ModelKind kind;
  std::shared_ptr<Model> (*read)(Keys& keys);
  /// Returns the family's Hugging Face forms, of which exports use the first. Null if there are none.
  std::vector<HubForm> (*hub_forms)();
};

/// The defaults of the config's other sections that depend on the model.
struct TrainingDefaults {
  int64_t batch_size = 32;
  const char* optimizer = "adamw";
  double adam_learning_rate = 1e-3;
  double adam_beta2 = 0.999;
  double clip_norm = 1;
  double rate_divisor = 1;  ///< Divides each optimizer's default learning rate.
  std::vector<std::string> freeze;
};

enum class BatchNormMode : std::uint8_t { kAuto, kLocal, kSynchronized, kFrozen };

class Model {
 public:
  virtual ~Model() = default;

  /// This model as a `Kind`, or null if it is of another kind.
  template <class Kind>
  const Kind* as() const {
    return dynamic_cast<const Kind*>(this);
  }

  virtual TrainingDefaults training_defaults(bool fine_tunes) const;
  virtual BatchNormMode batch_norm() const { return BatchNormMode::kLocal; }
  /// Whether the activations can be expected to stay within the range of f16.
  virtual bool fits_f16() const { return true; }

  /// Declares the parameters, by building a forward pass on the smallest input.
  virtual void declare_parameters(const Scope& scope) const = 0;

  ParameterPolicy policy;  ///< From the keys that every family has, such as `freeze` and `lora`.
};

/// The states that a model declares. Its config must be complete, with no value left for the data to fill in.
StateTable states_of(const Model& model);

}  // namespace lockstep
