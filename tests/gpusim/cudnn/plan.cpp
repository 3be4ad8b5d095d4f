#include "gpusim/cudnn/plan.h"

#include <algorithm>
#include <limits>
#include <string>

#include "gpusim/cudnn/engines.h"
#include "gpusim/device.h"
#include "gpusim/settings.h"

namespace gpusim::cudnn {
namespace {

Engine engine_of(const Descriptor& engine) {
  const std::vector<Engine> engines = engines_for(operations_of(engine.child(CUDNN_ATTR_ENGINE_OPERATION_GRAPH)));
  const auto index = engine.value<int64_t>(CUDNN_ATTR_ENGINE_GLOBAL_INDEX);
  require(index >= 0 && index < std::ssize(engines), CUDNN_STATUS_BAD_PARAM_OUT_OF_BOUND, "there is no such engine");
  return engines[index];
}

const Descriptor& engine_in(const Descriptor& plan) {
  return plan.child(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG).child(CUDNN_ATTR_ENGINECFG_ENGINE);
}

void finalize_graph(Descriptor& graph) {
  graph.set(CUDNN_ATTR_OPERATIONGRAPH_ENGINE_GLOBAL_COUNT, std::ssize(engines_for(operations_of(graph))));
}

void finalize_heuristics(Descriptor& heuristics) {
  const Descriptor& graph = heuristics.child(CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH);
  const auto count = graph.value<int64_t>(CUDNN_ATTR_OPERATIONGRAPH_ENGINE_GLOBAL_COUNT);
  const auto mode = heuristics.value<cudnnBackendHeurMode_t>(CUDNN_ATTR_ENGINEHEUR_MODE);
  std::vector<Descriptor> configurations;
  for (int64_t index = mode == CUDNN_HEUR_MODE_FALLBACK ? count - 1 : 0; index < count; ++index) {
    Descriptor engine(CUDNN_BACKEND_ENGINE_DESCRIPTOR);
    engine.set(CUDNN_ATTR_ENGINE_OPERATION_GRAPH, {graph});
    engine.set(CUDNN_ATTR_ENGINE_GLOBAL_INDEX, index);
    finalize(engine);
    Descriptor& configuration = configurations.emplace_back(CUDNN_BACKEND_ENGINECFG_DESCRIPTOR);
    configuration.set(CUDNN_ATTR_ENGINECFG_ENGINE, {engine});
    finalize(configuration);
  }
  heuristics.set(CUDNN_ATTR_ENGINEHEUR_RESULTS, configurations);
}

void finalize_engine(Descriptor& engine) {
  const std::vector<cudnnBackendNumericalNote_t> notes = engine_of(engine).notes;
  engine.set(CUDNN_ATTR_ENGINE_NUMERICAL_NOTE, CUDNN_TYPE_NUMERICAL_NOTE, std::ssize(notes), notes.data());
  engine.set(CUDNN_ATTR_ENGINE_BEHAVIOR_NOTE, CUDNN_TYPE_BEHAVIOR_NOTE, 0, nullptr);
  engine.set(CUDNN_ATTR_ENGINE_KNOB_INFO, std::vector<Descriptor>{});
}

void finalize_configuration(Descriptor& configuration) {
  const Engine engine = engine_of(configuration.child(CUDNN_ATTR_ENGINECFG_ENGINE));
  constexpr std::int32_t kSharedBytes = 0;
  configuration.set(CUDNN_ATTR_ENGINECFG_WORKSPACE_SIZE, engine.workspace_bytes);
  configuration.set(CUDNN_ATTR_ENGINECFG_SHARED_MEMORY_USED, CUDNN_TYPE_INT32, 1, &kSharedBytes);
  configuration.set(CUDNN_ATTR_ENGINECFG_KNOB_CHOICES, std::vector<Descriptor>{});
}

void finalize_plan(Descriptor& plan) {
  const Engine engine = engine_of(engine_in(plan));
  require(engine.builds, CUDNN_STATUS_NOT_SUPPORTED, "this engine cannot run the graph after all");
  plan.set(CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE, engine.workspace_bytes);
}

void bind_tensor(const Tensor& tensor, const Descriptor& variant_pack, Frame& frame) {
  if (tensor.is_virtual) return;
  const std::vector<int64_t> uids = variant_pack.values<int64_t>(CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS);
  const std::vector<void*> addresses = variant_pack.values<void*>(CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS);
  const std::string name = "tensor " + std::to_string(tensor.uid);
  require(uids.size() == addresses.size() && std::ranges::count(uids, tensor.uid) == 1, CUDNN_STATUS_BAD_PARAM,
          name + " must have one address");
  void* address = addresses[std::ranges::find(uids, tensor.uid) - uids.begin()];
  require(address != nullptr && is_device_range(address, tensor.bytes()) != tensor.by_value, CUDNN_STATUS_BAD_PARAM,
          name + (tensor.by_value ? " must lie in host memory" : " must lie in device memory"));
  if (tensor.by_value) {
    frame.values[tensor.uid] = {tensor.element(address, 0)};
  } else {
    require(is_aligned(address, tensor.alignment), CUDNN_STATUS_BAD_PARAM_MISALIGNED_POINTER,
            name + " must be aligned as its descriptor says");
    frame.addresses[tensor.uid] = address;
  }
}

// The workspace and the outputs are spoiled while the inputs are still unread, so that any overlap shows.
void run(const std::vector<Operation>& operations, Frame frame, void* workspace, int64_t workspace_bytes) {
  scribble(workspace, workspace_bytes);
  for (const Operation& operation : operations) {
    for (const Tensor& output : operation.outputs) {
      if (!output.is_virtual) frame.write(output, Floats(output.elements(), std::numeric_limits<float>::quiet_NaN()));
    }
  }
  for (const Operation& operation : operations) operation.run(frame);
  scribble(workspace, workspace_bytes);
}

}  // namespace

void finalize(Descriptor& descriptor) {
  if (descriptor.kind() == CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR) finalize_graph(descriptor);
  if (descriptor.kind() == CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR) finalize_heuristics(descriptor);
  if (descriptor.kind() == CUDNN_BACKEND_ENGINE_DESCRIPTOR) finalize_engine(descriptor);
  if (descriptor.kind() == CUDNN_BACKEND_ENGINECFG_DESCRIPTOR) finalize_configuration(descriptor);
  if (descriptor.kind() == CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR) finalize_plan(descriptor);
  descriptor.freeze();
}

void enqueue_plan(cudaStream_t stream, const Descriptor& plan, const Descriptor& variant_pack) {
  const Engine engine = engine_of(engine_in(plan));
  const std::vector<Operation> operations = operations_of(engine_in(plan).child(CUDNN_ATTR_ENGINE_OPERATION_GRAPH));
  Frame frame{engine.arithmetic};
  for (const Operation& operation : operations) {
    for (const Tensor& input : operation.inputs) bind_tensor(input, variant_pack, frame);
    for (const Tensor& output : operation.outputs) bind_tensor(output, variant_pack, frame);
  }
  void* workspace = variant_pack.value<void*>(CUDNN_ATTR_VARIANT_PACK_WORKSPACE);
  const int64_t bytes = engine.workspace_bytes;
  require(bytes == 0 || (is_device_range(workspace, bytes) && is_aligned(workspace, engine.workspace_alignment)),
          CUDNN_STATUS_BAD_PARAM, "the plan needs " + std::to_string(bytes) + " aligned bytes of device workspace");
  const auto index = engine_in(plan).value<int64_t>(CUDNN_ATTR_ENGINE_GLOBAL_INDEX);
  const std::string what = "cudnnBackendExecute, engine " + std::to_string(index) + " of " + name_of(operations);
  frame.arithmetic.wrong = is_planted("GPUSIM_WRONG_WORK", what);
  enqueue(stream, what, [=] { run(operations, frame, workspace, bytes); });
}

}  // namespace gpusim::cudnn
