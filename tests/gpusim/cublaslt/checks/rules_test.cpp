#include <cublasLt.h>

#include <algorithm>
#include <array>

#include "gpusim/checks/fixture.h"
#include "gpusim/cublaslt/arithmetic.h"

namespace gpusim {
namespace {

/// Multiplies the 2 x 2 matrices in the buffer's first eight floats.
class SimulatedCublasLt : public Simulator {
 protected:
  void SetUp() override {
    Simulator::SetUp();
    cublasLtCreate(&handle);
    cublasLtMatrixLayoutCreate(&layout, CUDA_R_32F, 2, 2, 2);
    cublasLtMatmulDescCreate(&description, CUBLAS_COMPUTE_32F, CUDA_R_32F);
    cublasLtMatmulPreferenceCreate(&preference);
    std::ranges::copy(std::array{1, 2, 3, 4, 5, 6, 7, 8}, pinned);
    EXPECT_CUDA(cudaMemcpyAsync(device, pinned, kBytes, cudaMemcpyHostToDevice, stream));
  }

  void TearDown() override {
    cublasLtMatmulPreferenceDestroy(preference);
    cublasLtMatmulDescDestroy(description);
    cublasLtMatrixLayoutDestroy(layout);
    cublasLtDestroy(handle);
    Simulator::TearDown();
  }

  std::vector<cublasLtMatmulHeuristicResult_t> algorithms() const {
    std::vector<cublasLtMatmulHeuristicResult_t> results(8);
    int count = 0;
    cublasLtMatmulAlgoGetHeuristic(handle, description, layout, layout, layout, layout, preference, 8, results.data(),
                                   &count);
    results.resize(count);
    return results;
  }

  cublasStatus_t multiply_into(float* result, void* workspace = nullptr, std::size_t workspace_bytes = 0) const {
    const float alpha = 1;
    const float beta = 0;
    const cublasLtMatmulAlgo_t algorithm = algorithms().front().algo;
    return cublasLtMatmul(handle, description, &alpha, device, layout, device + 4, layout, &beta, result, layout,
                          result, layout, &algorithm, workspace, workspace_bytes, stream);
  }

  cublasLtHandle_t handle = nullptr;
  cublasLtMatrixLayout_t layout = nullptr;
  cublasLtMatmulDesc_t description = nullptr;
  cublasLtMatmulPreference_t preference = nullptr;
};

TEST_F(SimulatedCublasLt, MatricesAreColumnMajor) {
  ASSERT_EQ(multiply_into(device + 8), CUBLAS_STATUS_SUCCESS);
  const Floats buffer = download();
  EXPECT_THAT(Floats(&buffer[8], &buffer[12]), testing::ElementsAre(23, 34, 31, 46));
}

TEST_F(SimulatedCublasLt, AResultOverAnOperandIsSpoiled) {
  ASSERT_EQ(multiply_into(device), CUBLAS_STATUS_SUCCESS);
  EXPECT_THAT(download()[0], testing::IsNan());
}

TEST_F(SimulatedCublasLt, RefusesHostOrMisalignedMemory) {
  EXPECT_EQ(multiply_into(pinned), CUBLAS_STATUS_INVALID_VALUE);
  EXPECT_EQ(multiply_into(device + 9), CUBLAS_STATUS_NOT_SUPPORTED);
}

TEST_F(SimulatedCublasLt, SplitsNeedTheirWorkspaceAndObeyTheMask) {
  const std::size_t unsplit = algorithms().size();
  const std::uint64_t bytes = 1024;
  cublasLtMatmulPreferenceSetAttribute(preference, CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, &bytes, sizeof(bytes));
  EXPECT_EQ(algorithms().size(), unsplit + 3);
  EXPECT_EQ(multiply_into(device + 8), CUBLAS_STATUS_INVALID_VALUE);
  EXPECT_EQ(multiply_into(device + 8, device + 16, 64), CUBLAS_STATUS_INVALID_VALUE);

  const std::uint32_t mask = CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE;
  cublasLtMatmulPreferenceSetAttribute(preference, CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK, &mask, sizeof(mask));
  EXPECT_EQ(algorithms().size(), unsplit + 1);
}

float sum(const Floats& terms, const Arithmetic& arithmetic) {
  const Floats ones(terms.size(), 1);
  return multiply({terms.data(), 1, std::ssize(terms)}, {ones.data(), std::ssize(terms), 1}, arithmetic).front();
}

TEST(SimulatedArithmetic, LosesWhatItsFormatsCannotHold) {
  const Floats term{1 + 0x1p-10F + 0x1p-12F};
  EXPECT_EQ(sum(term, {}), term[0]);
  EXPECT_EQ(sum(term, {.operands = Format::kTF32}), 1 + 0x1p-10F);
  EXPECT_EQ(sum(term, {.operands = Format::kBF16}), 1);

  Floats terms(129, 0x1p-14F);
  terms[0] = 1;
  EXPECT_EQ(sum(terms, {}), 1 + 0x1p-7F);
  EXPECT_EQ(sum(terms, {.partial_sums = Format::kBF16}), 1);
}

TEST(SimulatedArithmetic, MayDifferFromRunToRun) {
  Floats sums(100);
  for (float& each : sums) each = sum({1, 0x1p30F, -0x1p30F}, {.repeatable = false});
  EXPECT_THAT(sums, testing::AllOf(testing::Contains(0), testing::Contains(1)));
}

}  // namespace
}  // namespace gpusim
