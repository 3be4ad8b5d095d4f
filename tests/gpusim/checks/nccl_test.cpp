// Runs on two ranks.

#include <mpi.h>
#include <nccl.h>

#include <algorithm>

#include "gpusim/checks/fixture.h"

namespace gpusim {
namespace {

int rank = 0;

ncclResult_t join(ncclComm_t* comm, bool same_id = true) {
  ncclUniqueId own;
  ncclGetUniqueId(&own);
  ncclUniqueId shared = own;
  MPI_Bcast(&shared, sizeof(shared), MPI_BYTE, 0, MPI_COMM_WORLD);
  return ncclCommInitRank(comm, 2, same_id ? shared : own, rank);
}

class SimulatedNccl : public Simulator {
 protected:
  void start_sum(int count) {
    ASSERT_EQ(join(&comm), ncclSuccess);
    std::fill_n(pinned, kCount, 1 + rank);
    EXPECT_CUDA(cudaMemcpyAsync(device, pinned, kBytes, cudaMemcpyHostToDevice, stream));
    EXPECT_EQ(ncclAllReduce(device, device, count, ncclFloat32, ncclSum, comm, stream), ncclSuccess);
    EXPECT_CUDA(cudaEventRecord(event, stream));
  }

  ncclComm_t comm = nullptr;
};

TEST_F(SimulatedNccl, RefusesRanksWithDifferentIdsOrOneDevice) {
  EXPECT_EQ(join(&comm, /*same_id=*/false), ncclInvalidArgument);
  EXPECT_CUDA(cudaSetDevice(0));
  EXPECT_EQ(join(&comm), ncclInvalidUsage);
  EXPECT_CUDA(cudaSetDevice(rank));
}

TEST_F(SimulatedNccl, IsNotReadyUntilThePeerArrives) {
  start_sum(kCount);
  for (int poll = 0; rank == 0 && poll < 100; ++poll) EXPECT_EQ(cudaEventQuery(event), cudaErrorNotReady);
  MPI_Barrier(MPI_COMM_WORLD);
  EXPECT_THAT(download(), testing::Each(3));
  ncclCommDestroy(comm);
}

/// The device never finishes after this, so it comes last and frees nothing.
class SimulatedNcclAtTheEnd : public SimulatedNccl {
  void TearDown() override {}
};

TEST_F(SimulatedNcclAtTheEnd, ReportsCountsThatDiffer) {
  start_sum(kCount - rank);
  ncclResult_t error = ncclSuccess;
  while (error == ncclSuccess && cudaEventQuery(event) == cudaErrorNotReady) ncclCommGetAsyncError(comm, &error);
  EXPECT_EQ(error, ncclInvalidUsage);
}

}  // namespace
}  // namespace gpusim

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &gpusim::rank);
  cudaSetDevice(gpusim::rank);
  testing::InitGoogleTest(&argc, argv);
  const int status = RUN_ALL_TESTS();
  MPI_Finalize();
  return status;
}
