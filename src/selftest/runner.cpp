#include "lockstep/selftest/runner.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <limits>

#include "lockstep/compile/differentiate.h"
#include "lockstep/compile/simplify.h"
#include "lockstep/core/error.h"
#include "lockstep/core/small_floats.h"
#include "lockstep/runtime/executor.h"

namespace lockstep::selftest {
namespace {

/// Half a unit in the last of bf16's 8 or f16's 11 significant bits, as a share of the value, at worst.
double rounding_of(DType dtype) { return dtype == DType::kBF16 ? 0x1p-8 : dtype == DType::kF16 ? 0x1p-11 : 0; }

/// Calls body(T{}) with the C++ type of an element.
template <class Body>
void with_element_type(DType dtype, const Body& body) {
  if (is_floating(dtype) || is_fp8(dtype)) with_float_type(dtype, body);
  if (dtype == DType::kU8) body(std::uint8_t{});
  if (dtype == DType::kI32) body(std::int32_t{});
  if (dtype == DType::kI64) body(int64_t{});
}

std::vector<std::byte> encode(const std::vector<double>& values, DType dtype) {
  std::vector<std::byte> bytes(values.size() * size_of(dtype));
  with_element_type(dtype, [&]<class T>(T element) {
    for (std::size_t i = 0; i < values.size(); ++i) {
      if constexpr (std::is_class_v<T>) {
        element = from_float<T>(static_cast<float>(values[i]));
      } else {
        element = static_cast<T>(values[i]);
      }
      std::memcpy(&bytes[i * sizeof(T)], &element, sizeof(T));
    }
  });
  return bytes;
}

std::vector<double> decode(const std::vector<std::byte>& bytes, DType dtype) {
  std::vector<double> values(bytes.size() / size_of(dtype));
  with_element_type(dtype, [&]<class T>(T element) {
    for (std::size_t i = 0; i < values.size(); ++i) {
      std::memcpy(&element, &bytes[i * sizeof(T)], sizeof(T));
      if constexpr (std::is_class_v<T>) {
        values[i] = to_float(element);
      } else {
        values[i] = static_cast<double>(element);
      }
    }
  });
  return values;
}

/// The names of a compiled example's results, in their order.
std::vector<std::string> result_names(const Example& example) {
  std::vector<std::string> names;
  for (const Example::Output& output : example.outputs()) names.push_back(output.name);
  for (const Example::Input& input : example.inputs()) {
    if (input.differentiated) names.push_back(gradient_name(input.state->name));
  }
  return names;
}

Tensors run(Backend& backend, const Example& example, const Program& program, const Tensors& inputs) {
  Executor executor(backend, example.states().bytes(), program.arena_bytes, /*poison_dead_memory=*/true);
  for (const Example::Input& input : example.inputs()) {
    executor.write(*input.state, encode(inputs.at(input.state->name), input.value.dtype()));
  }
  const std::unique_ptr<Executable> executable = executor.load(program);
  executable->run();

  Tensors tensors;
  const std::vector<std::string> names = result_names(example);
  for (std::size_t index = 0; index < names.size(); ++index) {
    const Value& result = program.results[index];
    std::vector<std::byte> bytes(result.type.bytes());
    executor.read(program.values[result.id], bytes);
    tensors[names[index]] = decode(bytes, result.dtype());
  }
  return tensors;
}

double share_of_allowance(double expected, double actual, double allowance) {
  if (expected == actual || (std::isnan(expected) && std::isnan(actual))) return 0;
  if (!std::isfinite(expected) || !std::isfinite(actual)) return std::numeric_limits<double>::infinity();
  return std::abs(actual - expected) / allowance;
}

/// Replaces `worst` if an element here is worse.
void compare(const std::vector<double>& expected, const std::vector<double>& actual, DType dtype, double share_of_scale,
             Deviation& worst) {
  double scale = 0;
  for (const double value : expected) {
    if (std::isfinite(value) && is_floating(dtype)) scale = std::max(scale, std::abs(value));
  }
  const double smallest_step = dtype == DType::kF16 ? 0x1p-24 : 0;
  for (int64_t i = 0; i < std::ssize(expected); ++i) {
    const double allowance = share_of_scale * scale + rounding_of(dtype) * std::abs(expected[i]) + smallest_step;
    // The logit of a masked class is beyond f16's range, and an infinity masks as well.
    const bool overflows = dtype == DType::kF16 && std::isinf(rounded_to(dtype, static_cast<float>(expected[i])));
    const double share = share_of_allowance(overflows ? expected[i] * HUGE_VAL : expected[i], actual[i], allowance);
    if (share > worst.share_of_allowance) worst = {worst.tensor, i, expected[i], actual[i], share};
  }
}

/// The placements under which a case runs. Unless one of its ops can work in place, all placements make the same kernel
/// calls, and the arena's is the strictest because dead memory around the inputs is poisoned.
std::vector<Placement> placements_for(const Program& with_inputs_in_states) {
  const auto works_in_place = [](const Node& node) { return node.has_kernel() && !node.op.aliases().empty(); };
  if (std::ranges::none_of(with_inputs_in_states.graph.nodes, works_in_place)) return {Placement::kArena};
  return {kPlacements.begin(), kPlacements.end()};
}

}  // namespace

std::string to_string(const Deviation& deviation) {
  return fmt::format("{}[{}] is {:.9g}, expected {:.9g} ({:.3g} times the allowed error)", deviation.tensor,
                     deviation.element, deviation.actual, deviation.expected, deviation.share_of_allowance);
}

Program compile(const Example& example, const Target& target) {
  std::vector<Value> results;
  std::vector<GradientSeed> seeds;
  for (const Example::Output& output : example.outputs()) {
    results.push_back(output.value);
    if (output.gradient) seeds.push_back({output.value, output.gradient});
  }
  std::vector<Value> sources;
  for (const Example::Input& input : example.inputs()) {
    if (input.differentiated) sources.push_back(input.value);
  }

  Graph graph = example.graph();
  for (const std::vector<Value>& terms : differentiate(graph, seeds, sources)) {
    if (terms.size() != 1) fail("a variable's gradient must have one term, got {}", terms.size());
    results.push_back(terms.front());
  }
  rewrite_for_speed(graph, results, example.rewrites());
  prune(graph, results);
  fuse(graph, results);
  Program program = plan_memory(std::move(graph), target, results);
  verify(program, example.states().bytes());
  return program;
}

Tensors execute(Backend& backend, const Example& example, const Tensors& inputs) {
  return run(backend, example, compile(example, backend), inputs);
}

std::vector<Deviation> check(Backend& backend, const Case& test_case, DType precision) {
  const Example plain(test_case.build, precision);
  const Tensors inputs = plain.draw_inputs();
  const Tensors expected = evaluate_with_gradients(plain, inputs, references_for(test_case, backend, precision));
  const Tolerance& tolerance = test_case.tolerance;
  const int roundings = tolerance.inner_roundings + (backend.name() == "cuda" ? tolerance.cuda_roundings : 0) +
                        (precision == DType::kF16 ? tolerance.f16_roundings : 0);
  const double share_of_scale = tolerance.arithmetic + roundings * rounding_of(precision);

  std::vector<Deviation> deviations;
  for (const std::string& name : result_names(plain)) deviations.push_back({name});
  for (const Placement placement : placements_for(compile(plain, backend))) {
    const Example example(test_case.build, precision, placement);
    const Program program = compile(example, backend);
    const Tensors actual = run(backend, example, program, inputs);
    for (std::size_t index = 0; index < deviations.size(); ++index) {
      const std::string name = deviations[index].tensor;
      compare(expected.at(name), actual.at(name), program.results[index].dtype(), share_of_scale, deviations[index]);
    }
  }
  return deviations;
}

}  // namespace lockstep::selftest
