#include "lockstep/diagnostics/dump.h"

#include <algorithm>

#include "lockstep/core/globs.h"
#include "lockstep/core/log.h"
#include "lockstep/core/units.h"
#include "lockstep/formats/safetensors.h"
#include "lockstep/optim/optimizer.h"
#include "lockstep/plan/taps.h"
#include "lockstep/replica/weights.h"

namespace lockstep {
namespace {

std::vector<const State*> parameters_to_dump(const JobPlan& plan, const std::vector<std::string>& globs) {
  std::vector<const State*> chosen;
  for (const State& state : plan.states) {
    if (plan.states.find(gradient_name(state.name)) != nullptr && is_chosen(globs, state.name))
      chosen.push_back(&state);
  }
  return chosen;
}

}  // namespace

void check_dump(const JobPlan& plan) {
  for (const std::string& glob : plan.options.dump) {
    const std::vector alone{glob.substr(glob.starts_with('!') ? 1 : 0)};
    const auto is_named = [&](const LayerOutput& layer) {
      return layer.path != "loss" && is_chosen(alone, layer.path);
    };
    if (std::ranges::any_of(plan.layers, is_named) || !parameters_to_dump(plan, alone).empty()) continue;
    refuse("--dump \"{}\" matches no layer and no parameter that trains; `lockstep plan` lists them", glob);
  }
}

void step_and_dump(Replica& replica, double learning_rate, const Cluster& cluster, const Path& file) {
  const JobPlan& plan = replica.plan();
  Executor& executor = replica.executor();
  TensorTypes types;
  std::map<std::string, std::vector<float>> tensors;
  replica.step(learning_rate, nullptr, [&](const LengthBucketPrograms& last) {
    const Program& program = last.accumulate_and_reduce;
    for (std::size_t result = 0; cluster.is_root() && result < program.results.size(); ++result) {
      types[last.dumped[result]] = f32(program.results[result].shape());
      tensors[last.dumped[result]] = executor.read_floats(program, result);
    }
  });

  for (const State* parameter : parameters_to_dump(plan, plan.options.dump)) {
    const std::string name = "gradient/" + parameter->name;
    State gradient = plan.states.at(gradient_name(parameter->name));
    gradient.logical_shape = parameter->logical_shape;
    std::vector<float> values = read_whole(replica, cluster, gradient);
    types[name] = f32(gradient.logical_shape);
    if (cluster.is_root()) tensors[name] = std::move(values);
  }
  cluster.on_root([&] {
    const auto count = executor.read_scalar<float>(plan.states.at(kStepCount));
    replace_file(file, [&](File& written) {
      written.write(safetensors_header(types));
      for (auto& [name, values] : tensors) {
        const float divisor = name.starts_with(kDumpedActivation) ? 1 : count;
        for (float& value : values) value /= divisor;
        written.write(std::as_bytes(std::span(values)));
      }
    });
    log::info("wrote {} to {}", count_of(std::ssize(tensors), "tensor"), file.string());
  });
}

}  // namespace lockstep
