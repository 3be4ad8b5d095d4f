// NCCL over MPI, which the program has started if it has several ranks.

#include <fmt/core.h>
#include <mpi.h>
#include <nccl.h>
#include <unistd.h>

#include <array>
#include <cstring>
#include <memory>
#include <random>
#include <vector>

#include "gpusim/cards.h"
#include "gpusim/device.h"
#include "gpusim/settings.h"
#include "gpusim/streams.h"

struct ncclComm {
  MPI_Comm peers = MPI_COMM_NULL;  ///< Null if this is the only rank.
  int rank = 0;
  int size = 1;
  std::int64_t calls = 0;
  ncclResult_t asynchronous_error = ncclSuccess;
};

namespace gpusim {
namespace {

std::string last_reason;

ncclResult_t refuse_call(ncclResult_t result, const std::string& reason) {
  report(last_reason = reason);
  return result;
}

/// What a rank tells the others as it joins.
struct Member {
  ncclUniqueId id;
  std::size_t host = 0;
  int card = 0;
};

std::size_t host_hash() {
  std::array<char, 256> name{};
  gethostname(name.data(), name.size() - 1);
  return std::hash<std::string>{}(text_setting("NCCL_HOSTID", name.data()));
}

ncclResult_t join(ncclComm& comm, const ncclUniqueId& id) {
  int started = 0;
  int rank = 0;
  int size = 1;
  MPI_Initialized(&started);
  if (started != 0) {
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
  }
  if (rank != comm.rank || size != comm.size) return refuse_call(ncclInvalidArgument, "NCCL's ranks are not MPI's");

  MPI_Comm_dup(MPI_COMM_WORLD, &comm.peers);
  const Member self{id, host_hash(), current_card()};
  std::vector<Member> members(size);
  MPI_Allgather(&self, sizeof(Member), MPI_BYTE, members.data(), sizeof(Member), MPI_BYTE, comm.peers);
  for (int one = 0; one < size; ++one) {
    if (std::memcmp(members[one].id.internal, id.internal, sizeof(id.internal)) != 0) {
      return refuse_call(ncclInvalidArgument, "the ranks have different NCCL ids");
    }
    for (int other = 0; other < one; ++other) {
      if (members[one].host == members[other].host && members[one].card == members[other].card) {
        return refuse_call(ncclInvalidUsage, fmt::format("NCCL's ranks {} and {} share a device", other, one));
      }
    }
  }
  return ncclSuccess;
}

std::size_t bytes_of(std::size_t count, std::int64_t type) { return count * (type == ncclInt64 ? 8 : 4); }

/// One call of ncclAllReduce, which a graph may run many times. The ranks first compare their calls, then sum.
class AllReduce {
 public:
  AllReduce(ncclComm& comm, const void* input, void* output, std::int64_t count, ncclDataType_t type)
      : comm_(comm),
        input_(static_cast<const std::byte*>(input)),
        output_(static_cast<std::byte*>(output)),
        call_{comm.calls++, count, type},
        all_calls_(comm.size) {}

  /// Never blocks. After an error it never finishes, as on a card.
  bool attempt() {
    if (comm_.size == 1) {
      std::memmove(output_, input_, bytes_of(call_.count, call_.type));
      return true;
    }
    while (comm_.rank == number_setting("GPUSIM_NCCL_FROZEN_RANK", -1)) pause();
    if (comm_.rank == number_setting("GPUSIM_NCCL_FAILING_RANK", -1)) comm_.asynchronous_error = ncclRemoteError;
    if (comm_.asynchronous_error != ncclSuccess) return false;

    if (phase_ == Phase::kIdle) start_comparing();
    if (phase_ == Phase::kComparing && request_is_done()) start_summing();
    if (phase_ != Phase::kSumming || !request_is_done()) return false;
    std::copy(sums_.begin(), sums_.end(), output_);
    sums_ = std::vector<std::byte>();
    phase_ = Phase::kIdle;
    return true;
  }

 private:
  enum class Phase { kIdle, kComparing, kSumming };

  struct Call {
    std::int64_t number = 0;
    std::int64_t count = 0;
    std::int64_t type = 0;
    bool operator==(const Call&) const = default;
  };

  void start_comparing() {
    MPI_Iallgather(&call_, sizeof(Call), MPI_BYTE, all_calls_.data(), sizeof(Call), MPI_BYTE, comm_.peers, &request_);
    phase_ = Phase::kComparing;
  }

  void start_summing() {
    for (const Call& other : all_calls_) {
      if (other == call_) continue;
      comm_.asynchronous_error =
          refuse_call(ncclInvalidUsage, fmt::format("all-reduce {} of {} elements meets a peer's all-reduce {} of {}",
                                                    call_.number, call_.count, other.number, other.count));
      return;
    }
    sums_.assign(input_, input_ + bytes_of(call_.count, call_.type));
    MPI_Iallreduce(MPI_IN_PLACE, sums_.data(), static_cast<int>(call_.count),
                   call_.type == ncclInt64 ? MPI_INT64_T : MPI_FLOAT, MPI_SUM, comm_.peers, &request_);
    phase_ = Phase::kSumming;
  }

  bool request_is_done() {
    int done = 0;
    MPI_Test(&request_, &done, MPI_STATUS_IGNORE);
    return done != 0;
  }

  ncclComm& comm_;
  const std::byte* input_;
  std::byte* output_;
  Call call_;
  std::vector<Call> all_calls_;
  std::vector<std::byte> sums_;
  Phase phase_ = Phase::kIdle;
  MPI_Request request_ = MPI_REQUEST_NULL;
};

}  // namespace
}  // namespace gpusim

using namespace gpusim;

ncclResult_t ncclGetVersion(int* version) {
  *version = NCCL_VERSION_CODE;
  return ncclSuccess;
}

ncclResult_t ncclGetUniqueId(ncclUniqueId* id) {
  std::random_device random;
  for (char& byte : id->internal) byte = static_cast<char>(random());
  return ncclSuccess;
}

ncclResult_t ncclCommInitRank(ncclComm_t* result, int size, ncclUniqueId id, int rank) {
  if (rank < 0 || rank >= size) return refuse_call(ncclInvalidArgument, "NCCL's rank is out of range");
  auto comm = std::make_unique<ncclComm>(ncclComm{.rank = rank, .size = size});
  if (const ncclResult_t error = size > 1 ? join(*comm, id) : ncclSuccess) return error;
  *result = comm.release();
  return ncclSuccess;
}

ncclResult_t ncclCommDestroy(ncclComm_t comm) {
  finish_all_tasks();
  if (comm->peers != MPI_COMM_NULL) MPI_Comm_free(&comm->peers);
  delete comm;
  return ncclSuccess;
}

ncclResult_t ncclAllReduce(const void* input, void* output, std::size_t count, ncclDataType_t type, ncclRedOp_t op,
                           ncclComm_t comm, cudaStream_t stream) {
  if ((type != ncclFloat32 && type != ncclInt64) || op != ncclSum) {
    return refuse_call(ncclInvalidArgument, "only sums of f32 and i64 are simulated");
  }
  if (!is_device_range(input, bytes_of(count, type)) || !is_device_range(output, bytes_of(count, type))) {
    return refuse_call(ncclInvalidArgument, "ncclAllReduce outside device memory");
  }
  const auto call = std::make_shared<AllReduce>(*comm, input, output, static_cast<std::int64_t>(count), type);
  enqueue_attempt(stream, "ncclAllReduce", [call] { return call->attempt(); });
  return ncclSuccess;
}

ncclResult_t ncclCommGetAsyncError(ncclComm_t comm, ncclResult_t* error) {
  *error = comm->asynchronous_error;
  return ncclSuccess;
}

const char* ncclGetErrorString(ncclResult_t result) {
  if (result == ncclRemoteError) return "remote process exited or there was a network error";
  return result == ncclSuccess ? "no error" : "invalid usage";
}

const char* ncclGetLastError(ncclComm_t /*comm*/) { return last_reason.c_str(); }
