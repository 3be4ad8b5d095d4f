#include <algorithm>

#include "jinja/builtins.h"
#include "jinja/operators.h"
#include "lockstep/core/error.h"
#include "lockstep/core/units.h"

namespace lockstep::jinja {

void Arguments::bind(std::span<const Parameter> parameters, std::span<Value> values) const {
  if (positional.size() > parameters.size()) {
    refuse("\"{:.60}\" takes at most {} here, got {}", callee, count_of(std::ssize(parameters), "argument"),
           positional.size());
  }
  for (const auto& argument : named) {
    const std::string_view name = argument.first.text();
    const auto found = std::ranges::find(parameters, name, &Parameter::name);
    if (found == parameters.end()) refuse(R"("{:.60}" has no parameter "{:.60}")", callee, name);
    if (found - parameters.begin() < std::ssize(positional))
      refuse(R"("{:.60}" got the argument "{:.60}" twice)", callee, name);
  }
  for (std::size_t index = 0; index < parameters.size(); ++index) {
    const Parameter& parameter = parameters[index];
    const auto found = std::ranges::find(named, parameter.name, [](const auto& entry) { return entry.first.text(); });
    if (index >= positional.size() && found == named.end() && !parameter.otherwise)
      refuse(R"("{:.60}" needs the argument "{:.60}")", callee, parameter.name);
    values[index] = index < positional.size() ? positional[index]
                    : found != named.end()    ? found->second
                                              : *parameter.otherwise;
  }
}

void Arguments::add_named(const Value& name, Value value) {
  if (!name.is(Kind::kString)) name.refuse_as("an argument's name");
  if (named.size() == kMostArguments) refuse("a call has more than {} arguments", kMostArguments);
  if (std::ranges::any_of(named, [&](const auto& entry) { return equal(entry.first, name); }))
    refuse(R"("{:.60}" got the argument "{:.60}" twice)", callee, name.text());
  named.emplace_back(name, std::move(value));
}

Arguments Arguments::call_named_at(std::size_t index) const {
  if (index >= positional.size()) refuse("\"{}\" needs the name of what to apply", callee);
  Budget::spend(std::ssize(positional) + std::ssize(named));
  return {positional[index].text(), {positional.begin() + static_cast<int64_t>(index) + 1, positional.end()}, named};
}

}  // namespace lockstep::jinja
