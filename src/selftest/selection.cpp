#include "lockstep/selftest/selection.h"

#include <algorithm>

#include "lockstep/selftest/runner.h"

namespace lockstep::selftest {
namespace {

std::string name_of_kernel(std::string_view op, DType precision) {
  return std::string(op) + " in " + to_string(precision);
}

Kernels kernels_tested_by(const Case& test_case, DType precision, const Target& target) {
  const Program program = compile(Example(test_case.build, precision), target);
  Kernels kernels = kernels_of({&program.graph});
  // Cases of all kinds add up gradients on the side, and a job that adds does not need them all.
  if (kernels.size() > 1) std::erase_if(kernels, [](const std::string& name) { return name.starts_with("add in "); });
  return kernels;
}

}  // namespace

Kernels kernels_of(const Graphs& graphs) {
  Kernels kernels;
  for (const Graph* graph : graphs) {
    for (const Node& node : graph->nodes) {
      DType precision = DType::kF32;
      for (const std::vector<Value>* values : {&node.inputs, &node.outputs}) {
        for (const Value& value : *values) precision = size_of(value.dtype()) == 2 ? value.dtype() : precision;
      }
      if (node.has_kernel()) kernels.insert(name_of_kernel(node.op.name(), precision));
    }
  }
  return kernels;
}

std::vector<Selected> select_cases(const Kernels& kernels, const Target& target) {
  const auto is_wanted = [&](const std::string& kernel) { return kernels.contains(kernel); };
  const bool wants_f16 =
      std::ranges::any_of(kernels, [](const std::string& name) { return name.ends_with(" in f16"); });
  std::vector<Selected> selected;
  for (const Case& test_case : all_cases()) {
    Kernels met;  // Some of a case's kernels are the same in all precisions, and one run of those is enough.
    for (const DType precision : {DType::kBF16, DType::kF32, DType::kF16}) {
      if ((precision == DType::kBF16 && !target.prefers_bf16()) || (precision == DType::kF16 && !wants_f16) ||
          !test_case.runs_on(target, precision))
        continue;
      if (!test_case.only_for.empty() && !is_wanted(name_of_kernel(test_case.only_for, precision))) continue;
      Kernels tested = kernels_tested_by(test_case, precision, target);
      std::erase_if(tested, [&](const std::string& kernel) { return !is_wanted(kernel) || met.contains(kernel); });
      met.insert(tested.begin(), tested.end());
      if (!tested.empty()) selected.push_back({&test_case, precision, std::move(tested)});
    }
  }
  return selected;
}

}  // namespace lockstep::selftest
