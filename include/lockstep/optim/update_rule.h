#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "lockstep/graph/scope.h"
#include "lockstep/keys/keys.h"
#include "lockstep/model/model.h"

namespace lockstep {

/// The state behind ParameterUpdate::start(). It is 0 unless a resumed run has given the parameter a new state.
inline std::string start_name(const std::string& parameter) { return parameter + ".start"; }

/// A costly part of a parameter's update. One rank computes it, and sends the result to the others.
struct DividedWork {
  Scope scope;
  double cost = 0;  ///< In any unit that all of a job's work shares.
  /// Every rank runs `prepare` and `finish`. Between them one rank runs `compute`, which may use only its arguments.
  std::function<Value()> prepare;
  std::function<Value(const Scope& scope, Value prepared)> compute;
  std::function<void(Value computed)> finish;
};

/// The values that one parameter's update reads. They cover the whole parameter, this rank's share of it, or for an
/// elementwise rule any run of its elements. With train.state_precision they are bf16, so rules reach them only through
/// the functions here.
struct ParameterUpdate {
  /// Adds an op, and returns its first output. The op sees the weight, the gradient and the slots in f32.
  template <class T, class... Inputs>
  Value emit_in_f32(const T& op, const Inputs&... inputs) const {
    return add_in_f32(Op(op), {inputs...});
  }

  /// Adds an optimizer's op. All such ops begin with the same five inputs, and `more` follow them.
  template <class T, class... More>
  void emit(const T& op, const More&... more) const {
    emit_in_f32(op, weight, working, gradient, learning_rate, control, more...);
  }

  /// Like emit(), for an op that needs the whole weight and gradient. If they are sharded, every rank gathers them.
  template <class T, class... More>
  void emit_on_whole(const T& op, const More&... more) const {
    if (!parameter.is_sharded()) return emit(op, more...);
    const Value weights = whole(weight);
    const Value gradients = whole(gradient);
    set_weight(scope.emit(op, weights, Value{}, gradients, learning_rate, control, more...));
  }

  /// These convert between a value that is laid out like `weight`, and one with the whole parameter's shape.
  Value whole(Value own) const;
  Value own_share(Value whole) const;
  /// f32[1]: the norm, over all shares, of a value that is laid out like `weight`. Its bits do not depend on the
  /// sharding.
  Value norm(Value own) const;

  /// i64[1]: the updates that were made before this parameter's state began, for a rule that counts its steps.
  Value start() const { return scope.read(scope.builder().states.at(start_name(parameter.name))); }

  Scope scope;  ///< Named after the parameter.
  const State& parameter;
  Value weight;
  Value working;  ///< Absent if the parameter has no working copy.
  Value gradient;
  std::vector<Value> slots;  ///< In the order of UpdateRule::slots().
  Value learning_rate;
  Value control;  ///< This and the counters come from ops::PrepareUpdate.
  Value counters;
  float weight_decay = 0;
  int64_t first_element = 0;                         ///< The place of `weight` in the flattened parameter.
  std::vector<DividedWork>* divided_work = nullptr;  ///< Only a rule that is not elementwise may add to it.

 private:
  Value add_in_f32(const Op& op, const std::vector<Value>& inputs) const;
  void set_weight(Value whole) const;
  void round_into(Value state, Value exact) const;
};

/// What the defaults of a rule's keys may depend on.
struct RuleContext {
  TrainingDefaults defaults;
  int64_t batch_size = 0;
};

/// How an optimizer changes a parameter. A subclass reads its own keys in its constructor.
class UpdateRule {
 public:
  struct Usual {
    double learning_rate = 0;  ///< Divided by TrainingDefaults::rate_divisor.
    const char* learning_rate_text = "";
    double weight_decay = 0;
  };

  /// The rule for the parameters that this one does not suit.
  struct Fallback {
    const char* name;
    std::shared_ptr<const UpdateRule> rule;
  };

  UpdateRule(Keys& keys, const Usual& usual);
  UpdateRule(double learning_rate, double weight_decay) : learning_rate(learning_rate), weight_decay(weight_decay) {}
  virtual ~UpdateRule() = default;

  /// The names of the states that have an f32 for each of a parameter's elements, such as Adam's moments.
  virtual std::vector<std::string> slots() const = 0;
  /// False if an element's update depends on other elements.
  virtual bool is_elementwise() const { return true; }
  /// Whether the rule's ops take ParameterUpdate::start().
  virtual bool counts_steps() const { return false; }
  /// A rule that does not suit every parameter has a `fallback`.
  virtual bool suits(const State& /*parameter*/) const { return true; }
  virtual double usual_clip_norm(const TrainingDefaults& defaults) const { return defaults.clip_norm; }
  virtual void apply(const ParameterUpdate& update) const = 0;

  double learning_rate;  ///< The schedule's peak.
  double weight_decay;
  std::optional<Fallback> fallback;
};

/// The keys that several rules have.
double read_momentum(Keys& keys, double usual);
bool read_nesterov(Keys& keys, bool usual);

/// What a file in src/optim/rules defines, as `RuleType type()` in a namespace that is named after the file.
struct RuleType {
  template <class Rule>
  static RuleType of(const char* name, bool saves_memory = false) {
    const auto read = [](Keys& keys, const RuleContext& context) -> std::shared_ptr<const UpdateRule> {
      return std::make_shared<Rule>(keys, context);
    };
    return {name, read, saves_memory};
  }

  const char* name;  ///< Its optimizer.type.
  std::shared_ptr<const UpdateRule> (*read)(Keys& keys, const RuleContext& context);
  bool saves_memory;  ///< Whether it is suggested for a job that does not fit.
};

/// One type for each file in src/optim/rules. CMake writes this function.
const std::vector<RuleType>& all_rule_types();

}  // namespace lockstep
