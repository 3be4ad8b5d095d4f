#include "lockstep/nn/lora.h"

#include <algorithm>
#include <cmath>

#include "lockstep/core/error.h"
#include "lockstep/nn/parameter.h"
#include "lockstep/ops/elementwise.h"
#include "lockstep/ops/linear.h"
#include "lockstep/ops/views.h"

namespace lockstep::nn {

std::vector<AdaptedPart> adapted_parts(const Scope& scope, const Linear& layer) {
  const std::optional<Lora>& lora = scope.builder().policy.lora;
  if (!lora) return {};
  std::vector<AdaptedPart> parts{{scope, 0, 0, layer.outputs}};
  for (const auto& [glob, names] : lora->parts) {
    if (!glob_matches(glob, scope.path())) continue;
    parts.clear();
    for (int64_t first = 0; const std::string& name : names) {
      const bool has_own_rows = layer.traits.parts.size() == names.size();
      const int64_t rows = has_own_rows ? layer.traits.parts[parts.size()] : layer.outputs / std::ssize(names);
      parts.push_back({scope / name, static_cast<int>(parts.size()), first, rows});
      first += rows;
    }
  }
  std::erase_if(parts, [&](const AdaptedPart& part) {
    return lora->targets.empty() ? !scope.builder().is_in_block : !is_chosen(lora->targets, part.scope.path());
  });
  return parts;
}

Value add_low_rank(const Scope& scope, const AdaptedPart& part, Value x, Value y) {
  const Lora& lora = scope.builder().policy.lora.value();
  const int64_t inputs = x.shape().back();
  const auto declare = [&](bool is_a, const Shape& shape, Init init) {
    const Traits traits{.low_rank = {{(scope / "weight").path(), part.index, part.first_row, is_a}}};
    return parameter(part.scope / (is_a ? "lora_a" : "lora_b"), {.shape = shape, .init = init, .traits = traits});
  };
  const Value a = declare(/*is_a=*/true, {lora.rank, inputs}, Init::uniform(1 / std::sqrt(inputs)));
  const Value b = declare(/*is_a=*/false, {part.rows, lora.rank}, Init::zeros());

  const Scope at = part.scope / "lora";
  const Value narrow = scale(at, at.emit(ops::Linear{}, dropout(at, x, lora.dropout), a), lora.scale());
  const Value term = scope.emit(ops::Linear{}, narrow, b);
  if (term.shape() == y.shape()) return scope.emit(ops::Add{}, y, term);
  const Value y_by_rows = scope.emit(ops::Reshape{{y.shape().rows(), y.shape().back()}}, y);
  const Value term_by_rows = scope.emit(ops::Reshape{{y.shape().rows(), part.rows}}, term);
  return scope.emit(ops::Reshape{y.shape()}, add_at(scope, y_by_rows, part.first_row, term_by_rows));
}

void check_lora_targets(const ParameterPolicy& policy, const StateTable& states) {
  if (!policy.lora) return;
  const auto any_adapter_matches = [&](const std::string& glob) {
    return std::ranges::any_of(
        states, [&](const State& state) { return state.traits.low_rank && glob_matches(glob, state.name); });
  };
  for (const std::string& glob : policy.lora->targets) {
    if (glob.starts_with('!') || any_adapter_matches(glob)) continue;
    refuse(
        R"(model.lora.targets: "{}" matches no linear layer; without targets, `lockstep plan` lists them all, each with its lora_a)",
        glob);
  }
  if (!any_adapter_matches("*"))
    refuse("model.lora finds no linear layer to adapt in this model's blocks; leave it out");
}

}  // namespace lockstep::nn
