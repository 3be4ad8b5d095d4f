#include "backend/cuda/module/cuda_backend.h"

#include <optional>

#include "backend/cuda/module/libraries.h"
#include "backend/cuda/module/staging.h"
#include "backend/cuda/module/survey.h"
#include "lockstep/core/error.h"
#include "lockstep/portable/all.h"

namespace lockstep::cuda {
namespace {

/// Makes the card this thread's device.
Card take_card(int index) {
  if (const cudaError_t status = cudaSetDevice(index); status != cudaSuccess) {
    refuse(
        "card {} cannot be used: {}; see in `nvidia-smi` what else holds it, or choose another in CUDA_VISIBLE_DEVICES",
        index, cudaGetErrorString(status));
  }
  return describe_card(index);
}

class CudaBackend final : public Backend {
 public:
  CudaBackend(int card, const CardTarget& target, const std::shared_ptr<const Ranks>& ranks, CardNotes& notes)
      : card_(card), target_(target), communicator_(ranks, target.options().timeout_seconds) {
    ranks->together([&] {
      queue_.emplace(communicator_);
      libraries_.emplace(target_, *queue_, communicator_.ranks(), notes);
    });
    if (communicator_.has_peers()) run_each_collective();
    add_ops(ops::AllOps{});
  }

  ~CudaBackend() override { settle(); }

  std::string name() const override { return target_.name(); }
  std::string description() const override { return target_.description(); }
  std::string platform() const override { return describe_platform(target_); }
  bool prefers_bf16() const override { return target_.prefers_bf16(); }
  bool has_own_memory() const override { return true; }
  bool prefers_f16() const override { return target_.prefers_f16(); }
  bool has_fp8() const override { return target_.has_fp8(); }
  double peak_flops(DType precision) const override { return target_.peak_flops(precision); }
  int64_t workspace_bytes(const Node& node) const override { return target_.workspace_bytes(node); }
  int64_t reserve_bytes() const override { return target_.reserve_bytes(); }
  int64_t reserve_for_uploads(int64_t bytes) const override { return target_.reserve_for_uploads(bytes); }
  bool joins_launch(const Op& before, const Op& op) const override { return target_.joins_launch(before, op); }
  double estimated_seconds(const Op& op, const Types& inputs, const Types& outputs) const override {
    return target_.estimated_seconds(op, inputs, outputs);
  }
  std::vector<Variant> leaner_variants() const override { return target_.leaner_variants(); }

  ops::Cost cost_of(const Op& op, const Types& inputs, const Types& outputs) const override {
    return target_.cost_of(op, inputs, outputs);
  }

  DeviceMemory allocate(int64_t bytes) override {
    if (bytes == 0) return {};
    DeviceMemory memory = allocate_from_nccl(bytes);
    if (!memory) memory = held(allocate_on_device(bytes));
    check(cudaMemsetAsync(memory.get(), 0, bytes, queue_->stream()), "clearing memory");
    return memory;
  }

  void expect_uploads(int64_t bytes) override {
    // If a micro-batch needed both buffers, its second part would wait for the step before it.
    if (bytes <= (staging_ ? staging_->buffer_bytes() : target_.options().staging_bytes)) return;
    queue_->drain();
    staging_.emplace(*queue_, bytes);
  }

  void upload(std::byte* destination, std::span<const std::byte> source) override {
    staging().upload(destination, source);
  }

  void download(std::span<std::byte> destination, const std::byte* source) override {
    staging().download(destination, source);
  }

  void connect(const std::vector<RankGroup>& groups) override {
    for (const RankGroup& group : groups) communicator_.connect(group);
  }

  void prepare(const Graphs& graphs) override {
    std::vector<Launch> launches;
    for (const Graph* graph : graphs) {
      for (const Node& node : graph->nodes) launches.push_back(unplaced(node));
    }
    libraries_->prepare(launches);
  }

  std::unique_ptr<Executable> load(std::vector<Launch> launches) override {
    libraries_->prepare(launches);
    const auto bind_any = [this](std::span<const Launch> some) {
      return some.size() > 1 ? bind_joined(some) : (this->*binders_.at(some.front().op.name()))(some.front());
    };
    return std::make_unique<CudaExecutable>(std::move(launches), bind_any, *queue_, communicator_, target_);
  }

  std::function<void()> fence() override {
    if (device_abandoned) fail("the device has failed, and cannot be used again by this process");
    return [this, event = std::make_shared<Event>(mark(queue_->stream()))] { queue_->wait(*event); };
  }

  OwnMemory own_memory() const override {
    std::size_t free = 0;
    std::size_t total = 0;
    check(cudaMemGetInfo(&free, &total), "asking for the free memory");
    return {static_cast<int64_t>(free), static_cast<int64_t>(total - free), memory_bandwidth(card_)};
  }

  EngineChoices* engine_choices() override { return &libraries_->choices(); }

 private:
  template <class... Ops>
  void add_ops(ops::OpList<Ops...> /*list*/) {
    binders_ = {{Ops::kName, &CudaBackend::bind<Ops>}...};
  }

  template <class T>
  Kernel bind(const Launch& launch) {
    cudaStream_t stream = queue_->stream();
    if constexpr (std::is_same_v<T, ops::AllReduceStart>) {
      return [this, &launch, stream] { communicator_.start(launch.outputs[T::kPending], *launch.op.as<T>(), stream); };
    } else if constexpr (std::is_same_v<T, ops::AllReduceWait>) {
      return [this, stream] { communicator_.wait_for_oldest(stream); };
    } else if constexpr (JoinedOp<T>) {
      return bind_joined({&launch, 1});
    } else if constexpr (LinearOp<T>) {
      return libraries_->products().bind_linear(launch);
    } else if constexpr (ConvolutionOp<T>) {
      return libraries_->products().bind_convolution(launch);
    } else if constexpr (portable::Serves<T>) {
      return [&launch, stream] { enqueue_portable(launch, stream); };
    } else {
      if constexpr (AttentionOp<T>) {
        if (Kernel fused = libraries_->attention().bind(launch)) return fused;
      }
      return [&launch, stream] { enqueue(*launch.op.as<T>(), launch, stream); };
    }
  }

  Kernel bind_joined(std::span<const Launch> launches) {
    JoinedLaunch joined = join(launches);
    const std::shared_ptr<std::byte> table = held(allocate_on_device(std::ssize(joined.table)));
    upload(table.get(), joined.table);
    return [table, enqueue = std::move(joined.enqueue), stream = queue_->stream()] { enqueue(table.get(), stream); };
  }

  /// NCCL registers its own memory as a graph is captured, and then exchanges it without copies. It may round a size up
  /// by more than the plan leaves room for, and then this returns nothing.
  DeviceMemory allocate_from_nccl(int64_t bytes) {
    constexpr int64_t kMostRounding = 32 * kMebibyte;
    if (!communicator_.has_peers() || !target_.options().registers_memory) return {};
    const int64_t free_before = own_memory().free_bytes;
    void* raw = nullptr;
    if (ncclMemAlloc(&raw, bytes) != ncclSuccess) return {};
    Handle<std::byte*, ncclMemFree> block(static_cast<std::byte*>(raw));
    return free_before - own_memory().free_bytes <= bytes + kMostRounding ? held(std::move(block)) : DeviceMemory{};
  }

  /// Makes the release of the memory wait for the device.
  template <class Release>
  DeviceMemory held(std::unique_ptr<std::byte, Release> block) {
    return {block.release(), [this](std::byte* memory) {
              settle();
              Release{}(memory);
            }};
  }

  /// Runs each kind of collective once. NCCL then has loaded its kernels before the free memory is measured, and a
  /// network that carries no data is noticed before the job is planned.
  void run_each_collective() {
    const TensorType type = f32({kWarp * communicator_.ranks().size()});
    DeviceMemory bucket;
    communicator_.ranks().together([&] { bucket = allocate(type.bytes()); });
    communicator_.with_deadline("connecting the ranks", [&] {
      using enum ops::Collective;
      for (const ops::Collective collective : {kAllReduce, kReduceScatter, kAllGather}) {
        communicator_.start({bucket.get(), type}, {collective}, queue_->stream());
        communicator_.wait_for_oldest(queue_->stream());
      }
      queue_->drain();
    });
  }

  /// The staging buffers are made on first use, so that they come out of the reserve and not out of the memory that a
  /// plan finds free.
  Staging& staging() {
    if (!staging_) staging_.emplace(*queue_, target_.options().staging_bytes);
    return *staging_;
  }

  /// Waits for the device, with a deadline. Call it before releasing memory, which would wait with none.
  void settle() noexcept {
    // After an error, the work may be waiting for ranks that are waiting for this one.
    if (std::uncaught_exceptions() > 0 && communicator_.has_peers()) device_abandoned = true;
    try {
      if (!device_abandoned) queue_->drain();
    } catch (const std::exception&) {
      device_abandoned = true;
    }
  }

  int card_;
  CardTarget target_;
  Communicator communicator_;
  std::optional<Queue> queue_;
  std::optional<Libraries> libraries_;
  std::optional<Staging> staging_;
  std::map<std::string_view, Kernel (CudaBackend::*)(const Launch&)> binders_;
};

}  // namespace

std::unique_ptr<Backend> make_cuda_backend(int card, const Options& options, const std::shared_ptr<const Ranks>& ranks,
                                           CardNotes& notes) {
  Card taken;
  ranks->together([&] { taken = take_card(card); });
  return std::make_unique<CudaBackend>(card, CardTarget(taken, options), ranks, notes);
}

}  // namespace lockstep::cuda
