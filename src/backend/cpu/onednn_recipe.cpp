#include "backend/cpu/onednn_recipe.h"

#include <unordered_map>

#include "lockstep/core/bfloat16.h"
#include "lockstep/graph/state.h"

namespace lockstep::cpu {
namespace {

void* address(const Operand& operand, const Launch& launch) {
  if (operand.place == Operand::Place::kWorkspace) return launch.workspace + operand.at;
  return (operand.place == Operand::Place::kInput ? launch.inputs : launch.outputs)[operand.at].data;
}

/// Whether `wide` is the bf16 tensor `narrow` in f32, with its elements in the same order.
bool only_widens(const Operand& narrow, const Operand& wide) {
  return narrow.layout != wide.layout && narrow.widened == wide.layout;
}

/// Where a CPU has no bf16, oneDNN converts it with reference code that takes ten times as long as the product itself.
std::function<void()> conversion(const Operand& from, const Operand& to, const Launch& launch) {
  const bool widens = only_widens(from, to);
  auto* narrow = static_cast<BFloat16*>(address(widens ? from : to, launch));
  auto* wide = static_cast<float*>(address(widens ? to : from, launch));
  const auto elements = static_cast<int64_t>((widens ? to : from).layout.get_size() / sizeof(float));
  constexpr int64_t kWorthThreads = 1 << 15;
  if (widens) {
    return [=] {
#pragma omp parallel for simd if (parallel : elements > kWorthThreads)
      for (int64_t at = 0; at < elements; ++at) wide[at] = to_float(narrow[at]);
    };
  }
  return [=] {
#pragma omp parallel for simd if (parallel : elements > kWorthThreads)
    for (int64_t at = 0; at < elements; ++at) narrow[at] = to_bfloat16(wide[at]);
  };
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
  std::vector<std::function<void()>> calls;
  const dnnl::stream stream(onednn_engine());
  const auto add_call = [&](const Step& step) {
    if (!step.primitive) return calls.push_back(conversion(step.arguments[0].second, step.arguments[1].second, launch));
    std::unordered_map<int, dnnl::memory> arguments;
    for (const auto& [argument, operand] : step.arguments) {
      arguments.emplace(argument, dnnl::memory(operand.layout, onednn_engine(), address(operand, launch)));
    }
    // The planner may have put an addend where the output goes, which leaves nothing to copy.
    const bool idle = step.primitive.get_kind() == dnnl::primitive::kind::reorder &&
                      arguments.at(DNNL_ARG_FROM).get_data_handle() == arguments.at(DNNL_ARG_TO).get_data_handle();
    if (idle) return;
    calls.emplace_back([primitive = dnnl::primitive(step.primitive.get()), arguments = std::move(arguments), stream] {
      primitive.execute(stream, arguments);
    });
  };
  for (const Step& step : before_) add_call(step);
  add_call(main_);
  for (const Step& step : after_) add_call(step);

  return [calls = std::move(calls)] {
    for (const std::function<void()>& call : calls) call();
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
  Step made = only_widens(from, to) || only_widens(to, from) ? Step{} : step(reorder_primitive(from.layout, to.layout));
  made.arguments.emplace_back(DNNL_ARG_FROM, from);
  made.arguments.emplace_back(DNNL_ARG_TO, to);
  return made;
}

Operand OneDnnRecipe::pass(int argument, const Operand& operand) {
  const Layout wanted = main_.primitive.query_md(dnnl::query::exec_arg_md, argument);
  return main_.arguments.emplace_back(argument, wanted == operand.layout ? operand : reserve(wanted)).second;
}

}  // namespace lockstep::cpu
