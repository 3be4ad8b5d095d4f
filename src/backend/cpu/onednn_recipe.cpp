#include "backend/cpu/onednn_recipe.h"

#include <unordered_map>

#include "lockstep/graph/state.h"

namespace lockstep::cpu {
namespace {

void* address(const Operand& operand, const Launch& launch) {
  if (operand.place == Operand::Place::kWorkspace) return launch.workspace + operand.at;
  return (operand.place == Operand::Place::kInput ? launch.inputs : launch.outputs)[operand.at].data;
}

}  // namespace

OneDnnRecipe::OneDnnRecipe(dnnl::primitive_desc_base primitive) : main_(step(std::move(primitive))) {}

void OneDnnRecipe::reads(int argument, const Operand& operand) {
  const Operand passed = pass(argument, operand);
  if (passed.place == Operand::Place::kWorkspace) before_.push_back(reorder(operand, passed));
}

void OneDnnRecipe::writes(int argument, const Operand& operand, const std::optional<Operand>& initial) {
  const Operand passed = pass(argument, operand);
  if (initial) before_.push_back(reorder(*initial, passed));
  if (passed.place == Operand::Place::kWorkspace) after_.push_back(reorder(passed, operand));
}

std::function<void()> OneDnnRecipe::bind(const Launch& launch) const {
  std::vector<std::pair<dnnl::primitive, std::unordered_map<int, dnnl::memory>>> calls;
  const auto add_call = [&](const Step& step) {
    std::unordered_map<int, dnnl::memory> arguments;
    for (const auto& [argument, operand] : step.arguments) {
      arguments.emplace(argument, dnnl::memory(operand.layout, onednn_engine(), address(operand, launch)));
    }
    // The planner may have put an addend where the output goes, which leaves nothing to copy.
    const bool idle = step.primitive.get_kind() == dnnl::primitive::kind::reorder &&
                      arguments.at(DNNL_ARG_FROM).get_data_handle() == arguments.at(DNNL_ARG_TO).get_data_handle();
    if (!idle) calls.emplace_back(dnnl::primitive(step.primitive.get()), std::move(arguments));
  };
  for (const Step& step : before_) add_call(step);
  add_call(main_);
  for (const Step& step : after_) add_call(step);

  return [calls = std::move(calls), stream = dnnl::stream(onednn_engine())] {
    for (const auto& [primitive, arguments] : calls) primitive.execute(stream, arguments);
  };
}

Operand OneDnnRecipe::reserve(const Layout& layout) {
  Operand operand{Operand::Place::kWorkspace, workspace_bytes_, layout};
  workspace_bytes_ += round_up(static_cast<int64_t>(layout.get_size()), kTensorAlignment);
  return operand;
}

OneDnnRecipe::Step OneDnnRecipe::step(dnnl::primitive_desc_base primitive) {
  const Layout scratch = primitive.scratchpad_desc();
  Step made{std::move(primitive), {}};
  if (scratch.get_size() > 0) made.arguments.emplace_back(DNNL_ARG_SCRATCHPAD, reserve(scratch));
  return made;
}

OneDnnRecipe::Step OneDnnRecipe::reorder(const Operand& from, const Operand& to) {
  Step made = step(reorder_primitive(from.layout, to.layout));
  made.arguments.emplace_back(DNNL_ARG_FROM, from);
  made.arguments.emplace_back(DNNL_ARG_TO, to);
  return made;
}

Operand OneDnnRecipe::pass(int argument, const Operand& operand) {
  const Layout wanted = main_.primitive.query_md(dnnl::query::exec_arg_md, argument);
  return main_.arguments.emplace_back(argument, wanted == operand.layout ? operand : reserve(wanted)).second;
}

}  // namespace lockstep::cpu
