// NCCL over MPI, which the program has started if it has several ranks.

#include <cuda_bf16.h>
#include <fmt/core.h>
#include <mpi.h>
#include <nccl.h>
#include <unistd.h>

#include <array>
#include <cstring>
#include <memory>
#include <random>
#include <utility>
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
  bool connected = false;
  void* buffers = nullptr;
  std::minstd_rand switch_order;  ///< Alike on all ranks of a job, and different in each job.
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

/// NCCL connects an algorithm, and allocates its buffers, at its first use, unless it is told to do so at the start.
/// Here small collectives have an algorithm that needs none.
constexpr std::int64_t kMostOfASmallCollective = 256;

ncclResult_t connect(ncclComm& comm) {
  if (std::exchange(comm.connected, true)) return ncclSuccess;
  const auto bytes = static_cast<std::size_t>(number_setting("GPUSIM_NCCL_BUFFER_MIB", 0)) << 20;
  if (cudaMalloc(&comm.buffers, bytes) == cudaSuccess) return ncclSuccess;
  return refuse_call(ncclUnhandledCudaError, "NCCL cannot connect inside a capture, or without memory");
}

bool sums_in_a_switch() {
  return number_setting("GPUSIM_NCCL_SWITCH", 0) == 1 && number_setting("NCCL_NVLS_ENABLE", 2) != 0;
}

std::size_t bytes_of(std::size_t count, std::int64_t type) {
  return count * (type == ncclInt64 ? 8 : type == ncclBfloat16 || type == ncclFloat16 ? 2 : 4);
}

enum class Kind : std::int64_t { kAllReduce, kReduceScatter, kAllGather };

template <class T>
void add_elements(std::byte* total, const std::byte* term, std::size_t bytes) {
  for (std::size_t at = 0; at < bytes; at += sizeof(T)) {
    std::array<T, 2> pair{};
    std::memcpy(&pair[0], total + at, sizeof(T));
    std::memcpy(&pair[1], term + at, sizeof(T));
    pair[0] = pair[0] + pair[1];
    std::memcpy(total + at, &pair[0], sizeof(T));
  }
}

/// One call, which a graph may run many times. The ranks first compare their calls, then each gets all their inputs.
class Collective {
 public:
  Collective(Kind kind, ncclComm& comm, const void* input, void* output, std::int64_t count, ncclDataType_t type)
      : comm_(comm),
        input_(static_cast<const std::byte*>(input)),
        output_(static_cast<std::byte*>(output)),
        call_{comm.calls++, count, type, kind},
        all_calls_(comm.size) {}

  /// Never blocks. After an error it never finishes, as on a card.
  bool attempt() {
    if (comm_.size == 1) {
      std::memmove(output_, input_, bytes_of(call_.count, call_.type));
      return true;
    }
    while (call_.count > kMostOfASmallCollective && comm_.rank == number_setting("GPUSIM_NCCL_FROZEN_RANK", -1))
      pause();
    if (comm_.rank == number_setting("GPUSIM_NCCL_FAILING_RANK", -1)) comm_.asynchronous_error = ncclRemoteError;
    if (comm_.asynchronous_error != ncclSuccess) return false;

    if (phase_ == Phase::kIdle) start_comparing();
    if (phase_ == Phase::kComparing && request_is_done()) start_summing();
    if (phase_ != Phase::kSumming || !request_is_done()) return false;
    deliver();
    inputs_ = std::vector<std::byte>();
    phase_ = Phase::kIdle;
    return true;
  }

 private:
  enum class Phase { kIdle, kComparing, kSumming };

  struct Call {
    std::int64_t number = 0;
    std::int64_t count = 0;
    std::int64_t type = 0;
    Kind kind = Kind::kAllReduce;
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
    const std::size_t bytes = bytes_of(call_.count, call_.type) * (call_.kind == Kind::kReduceScatter ? comm_.size : 1);
    inputs_.resize(bytes * comm_.size);
    std::copy_n(input_, bytes, &inputs_[bytes * comm_.rank]);
    MPI_Iallgather(MPI_IN_PLACE, 0, MPI_BYTE, inputs_.data(), static_cast<int>(bytes), MPI_BYTE, comm_.peers,
                   &request_);
    phase_ = Phase::kSumming;
  }

  void deliver() {
    if (call_.kind == Kind::kAllGather) return static_cast<void>(std::ranges::copy(inputs_, output_));
    const auto add = call_.type == ncclInt64      ? add_elements<std::uint64_t>
                     : call_.type == ncclBfloat16 ? add_elements<__nv_bfloat16>
                                                  : add_elements<float>;
    const std::size_t bytes = bytes_of(call_.count, call_.type);
    std::byte* total = &inputs_[call_.kind == Kind::kReduceScatter ? bytes * comm_.rank : 0];
    for (int rank = 1; rank < comm_.size; ++rank) add(total, total + inputs_.size() / comm_.size * rank, bytes);
    if (call_.type == ncclFloat32 && call_.count > kMostOfASmallCollective && sums_in_a_switch()) {
      // Another order of the terms changes the lowest bit.
      for (std::size_t at = 0; at < bytes; at += sizeof(float)) {
        if (total[at] != std::byte{0}) total[at] ^= static_cast<std::byte>(comm_.switch_order() % 2);
      }
    }
    std::copy_n(total, bytes, output_);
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
  std::vector<std::byte> inputs_;
  Phase phase_ = Phase::kIdle;
  MPI_Request request_ = MPI_REQUEST_NULL;
};

/// `count` is as NCCL takes it: a share's, unless it is an all-reduce.
ncclResult_t enqueue_collective(Kind kind, const char* name, const void* input, void* output, std::size_t count,
                                ncclDataType_t type, ncclRedOp_t op, ncclComm_t comm, cudaStream_t stream) {
  const bool can_add = type == ncclFloat32 || type == ncclInt64 || type == ncclBfloat16;
  if ((!can_add && kind != Kind::kAllGather) || op != ncclSum) {
    return refuse_call(ncclInvalidArgument, "only sums of f32, bf16 and i64 are simulated");
  }
  if (!is_device_range(input, bytes_of(count * (kind == Kind::kReduceScatter ? comm->size : 1), type)) ||
      !is_device_range(output, bytes_of(count * (kind == Kind::kAllGather ? comm->size : 1), type))) {
    return refuse_call(ncclInvalidArgument, std::string(name) + " outside device memory");
  }
  if (const ncclResult_t error = count > kMostOfASmallCollective ? connect(*comm) : ncclSuccess) return error;
  const auto call = std::make_shared<Collective>(kind, *comm, input, output, static_cast<std::int64_t>(count), type);
  enqueue_attempt(stream, name, [call] { return call->attempt(); });
  return ncclSuccess;
}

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
  if (const ncclResult_t error = number_setting("NCCL_RUNTIME_CONNECT", 1) == 0 ? connect(*comm) : ncclSuccess)
    return error;
  comm->switch_order.seed(std::hash<std::string_view>{}({id.internal, sizeof(id.internal)}));
  *result = comm.release();
  return ncclSuccess;
}

ncclResult_t ncclCommSplit(ncclComm_t comm, int color, int key, ncclComm_t* result, ncclConfig_t* /*config*/) {
  if (comm->size == 1 || color < 0)
    return refuse_call(ncclInvalidArgument, "only a split of all of several ranks is simulated");
  auto part = std::make_unique<ncclComm>(ncclComm{.switch_order = comm->switch_order});
  MPI_Comm_split(comm->peers, color, key, &part->peers);
  MPI_Comm_rank(part->peers, &part->rank);
  MPI_Comm_size(part->peers, &part->size);
  if (const ncclResult_t error = number_setting("NCCL_RUNTIME_CONNECT", 1) == 0 ? connect(*part) : ncclSuccess)
    return error;
  *result = part.release();
  return ncclSuccess;
}

ncclResult_t ncclCommDestroy(ncclComm_t comm) {
  finish_all_tasks();
  if (comm->peers != MPI_COMM_NULL) MPI_Comm_free(&comm->peers);
  cudaFree(comm->buffers);
  delete comm;
  return ncclSuccess;
}

ncclResult_t ncclAllReduce(const void* input, void* output, std::size_t count, ncclDataType_t type, ncclRedOp_t op,
                           ncclComm_t comm, cudaStream_t stream) {
  return enqueue_collective(Kind::kAllReduce, "ncclAllReduce", input, output, count, type, op, comm, stream);
}

ncclResult_t ncclReduceScatter(const void* input, void* output, std::size_t count, ncclDataType_t type, ncclRedOp_t op,
                               ncclComm_t comm, cudaStream_t stream) {
  return enqueue_collective(Kind::kReduceScatter, "ncclReduceScatter", input, output, count, type, op, comm, stream);
}

ncclResult_t ncclAllGather(const void* input, void* output, std::size_t count, ncclDataType_t type, ncclComm_t comm,
                           cudaStream_t stream) {
  return enqueue_collective(Kind::kAllGather, "ncclAllGather", input, output, count, type, ncclSum, comm, stream);
}

ncclResult_t ncclMemAlloc(void** memory, std::size_t bytes) {
  if (number_setting("GPUSIM_NCCL_MEMORY", 1) == 0) return ncclUnhandledCudaError;
  trace("ncclMemAlloc");
  return cudaMalloc(memory, bytes) == cudaSuccess ? ncclSuccess : ncclUnhandledCudaError;
}

ncclResult_t ncclMemFree(void* memory) { return cudaFree(memory) == cudaSuccess ? ncclSuccess : ncclInvalidArgument; }

ncclResult_t ncclCommGetAsyncError(ncclComm_t comm, ncclResult_t* error) {
  *error = comm->asynchronous_error;
  return ncclSuccess;
}

const char* ncclGetErrorString(ncclResult_t result) {
  if (result == ncclRemoteError) return "remote process exited or there was a network error";
  return result == ncclSuccess ? "no error" : "invalid usage";
}

const char* ncclGetLastError(ncclComm_t /*comm*/) { return last_reason.c_str(); }
