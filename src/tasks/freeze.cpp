#include "lockstep/tasks/freeze.h"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <fnmatch.h>

#include <algorithm>

#include "lockstep/core/error.h"

namespace lockstep {
namespace {

bool matches(const std::string& pattern, const std::string& parameter) {
  const std::string glob = pattern.substr(pattern.starts_with('!') ? 1 : 0);
  return fnmatch(glob.c_str(), parameter.c_str(), 0) == 0 || fnmatch((glob + ".*").c_str(), parameter.c_str(), 0) == 0;
}

}  // namespace

bool is_chosen(const std::vector<std::string>& patterns, const std::string& name) {
  const auto last = std::find_if(patterns.rbegin(), patterns.rend(),
                                 [&](const std::string& pattern) { return matches(pattern, name); });
  return last != patterns.rend() && !last->starts_with('!');
}

void check_freeze_patterns(const std::vector<std::string>& patterns, const StateTable& states) {
  std::vector<std::string> parameters;
  std::vector<std::string> outermost_layers;
  for (const State& state : states) {
    if (state.kind != StateKind::kParameter) continue;
    parameters.push_back(state.name);
    const std::string layer = state.name.substr(0, state.name.find('.'));
    if (outermost_layers.empty() || outermost_layers.back() != layer) outermost_layers.push_back(layer);
  }
  for (const std::string& pattern : patterns) {
    if (std::ranges::any_of(parameters, [&](const std::string& name) { return matches(pattern, name); })) continue;
    refuse("model.freeze: \"{}\" matches no parameter; the names start with {}, and `lockstep plan` lists them",
           pattern, fmt::join(outermost_layers, ", "));
  }
  if (std::ranges::none_of(states, &State::trainable)) {
    refuse(R"(model.freeze leaves nothing to train; add a pattern that thaws, such as "!head")");
  }
}

}  // namespace lockstep
