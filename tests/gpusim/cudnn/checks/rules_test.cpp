#include <algorithm>
#include <array>

#include "gpusim/checks/fixture.h"
#include "gpusim/cudnn/engines.h"
#include "gpusim/cudnn/plan.h"

namespace gpusim::cudnn {
namespace {

using testing::Field, testing::Throws;

auto is_refused(cudnnStatus_t status) {
  return Throws<Refusal<cudnnStatus_t>>(Field(&Refusal<cudnnStatus_t>::status, status));
}

Descriptor finalized(Descriptor descriptor) {
  finalize(descriptor);
  return descriptor;
}

Descriptor around(const Descriptor& child, cudnnBackendDescriptorType_t kind, AttributeName name) {
  Descriptor parent(kind);
  parent.set(name, {child});
  return parent;
}

/// `rows` images or filters of one pixel.
Descriptor tensor(int64_t uid, cudnnDataType_t type, int64_t rows, int64_t channels) {
  Descriptor result(CUDNN_BACKEND_TENSOR_DESCRIPTOR);
  result.set(CUDNN_ATTR_TENSOR_UNIQUE_ID, uid);
  result.set(CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT, 16);
  result.set(CUDNN_ATTR_TENSOR_DATA_TYPE, CUDNN_TYPE_DATA_TYPE, 1, &type);
  result.set(CUDNN_ATTR_TENSOR_DIMENSIONS, CUDNN_TYPE_INT64, 4, Extents{rows, channels, 1, 1}.data());
  result.set(CUDNN_ATTR_TENSOR_STRIDES, CUDNN_TYPE_INT64, 4, Extents{channels, 1, channels, channels}.data());
  return result;
}

/// The weight gradient of a 1 x 1 convolution: dw (id 2) is the outer product of dy (id 1) and x (id 0).
Descriptor outer_product(int64_t channels = 4, cudnnDataType_t operands = CUDNN_DATA_FLOAT) {
  const cudnnDataType_t arithmetic = CUDNN_DATA_FLOAT;
  const cudnnConvolutionMode_t mode = CUDNN_CROSS_CORRELATION;
  Descriptor window(CUDNN_BACKEND_CONVOLUTION_DESCRIPTOR);
  window.set(CUDNN_ATTR_CONVOLUTION_SPATIAL_DIMS, 2);
  window.set(CUDNN_ATTR_CONVOLUTION_COMP_TYPE, CUDNN_TYPE_DATA_TYPE, 1, &arithmetic);
  window.set(CUDNN_ATTR_CONVOLUTION_CONV_MODE, CUDNN_TYPE_CONVOLUTION_MODE, 1, &mode);
  window.set(CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES, CUDNN_TYPE_INT64, 2, Extents{1, 1}.data());
  window.set(CUDNN_ATTR_CONVOLUTION_DILATIONS, CUDNN_TYPE_INT64, 2, Extents{1, 1}.data());
  window.set(CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS, CUDNN_TYPE_INT64, 2, Extents{}.data());
  window.set(CUDNN_ATTR_CONVOLUTION_POST_PADDINGS, CUDNN_TYPE_INT64, 2, Extents{}.data());

  const float alpha = 1;
  const float beta = 0;
  Descriptor operation(CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_FILTER_DESCRIPTOR);
  operation.set(CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_CONV_DESC, {window});
  operation.set(CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_ALPHA, CUDNN_TYPE_FLOAT, 1, &alpha);
  operation.set(CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_BETA, CUDNN_TYPE_FLOAT, 1, &beta);
  operation.set(CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_X, {tensor(0, operands, 1, channels)});
  operation.set(CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DY, {tensor(1, operands, 1, channels)});
  operation.set(CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DW, {tensor(2, CUDNN_DATA_FLOAT, channels, channels)});
  return finalized(around(operation, CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR, CUDNN_ATTR_OPERATIONGRAPH_OPS));
}

class SimulatedCudnn : public Simulator {
 protected:
  /// With the engine whose only note is TENSOR_CORE, which needs a workspace.
  void execute(void* result, void* workspace) const {
    const Descriptor graph = outer_product();
    const std::vector<Engine> engines = engines_for(operations_of(graph));
    const auto chosen = std::ranges::find(engines, std::vector{CUDNN_NUMERICAL_NOTE_TENSOR_CORE}, &Engine::notes);
    Descriptor engine = around(graph, CUDNN_BACKEND_ENGINE_DESCRIPTOR, CUDNN_ATTR_ENGINE_OPERATION_GRAPH);
    engine.set(CUDNN_ATTR_ENGINE_GLOBAL_INDEX, chosen - engines.begin());
    const Descriptor plan = around(around(engine, CUDNN_BACKEND_ENGINECFG_DESCRIPTOR, CUDNN_ATTR_ENGINECFG_ENGINE),
                                   CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR, CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG);

    const std::array<void*, 3> addresses{device, device + 4, result};
    Descriptor pack(CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR);
    pack.set(CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS, CUDNN_TYPE_INT64, 3, Extents{0, 1, 2}.data());
    pack.set(CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS, CUDNN_TYPE_VOID_PTR, 3, addresses.data());
    pack.set(CUDNN_ATTR_VARIANT_PACK_WORKSPACE, CUDNN_TYPE_VOID_PTR, 1, &workspace);

    std::fill_n(pinned, kCount, 3 + 0x1p-12F);
    EXPECT_CUDA(cudaMemcpyAsync(device, pinned, kBytes, cudaMemcpyHostToDevice, stream));
    enqueue_plan(stream, plan, pack);
  }
};

TEST_F(SimulatedCudnn, TensorCoresRoundF32AndSpoilTheWorkspace) {
  execute(device + 8, device + 32);
  EXPECT_EQ(download()[8], 9);
  EXPECT_THAT(download()[32], testing::IsNan());
}

TEST_F(SimulatedCudnn, AResultOverAnOperandIsSpoiled) {
  execute(device, device + 32);
  EXPECT_THAT(download()[0], testing::IsNan());
}

TEST_F(SimulatedCudnn, RefusesMemoryThatIsMisalignedOrNotTheDevices) {
  EXPECT_THAT([&] { execute(device + 9, device + 32); }, is_refused(CUDNN_STATUS_BAD_PARAM_MISALIGNED_POINTER));
  EXPECT_THAT([&] { execute(pinned, device + 32); }, is_refused(CUDNN_STATUS_BAD_PARAM));
  EXPECT_THAT([&] { execute(device + kCount - 4, device + 32); }, is_refused(CUDNN_STATUS_BAD_PARAM));
  EXPECT_THAT([&] { execute(device + 8, nullptr); }, is_refused(CUDNN_STATUS_BAD_PARAM));
}

TEST_F(SimulatedCudnn, HasNoEngineForUnpaddedChannelsOrMixedTypes) {
  EXPECT_THAT([] { outer_product(3); }, is_refused(CUDNN_STATUS_NOT_SUPPORTED_LAYOUT));
  EXPECT_THAT([] { outer_product(8, CUDNN_DATA_BFLOAT16); }, is_refused(CUDNN_STATUS_NOT_SUPPORTED_DATA_TYPE));
}

}  // namespace
}  // namespace gpusim::cudnn
