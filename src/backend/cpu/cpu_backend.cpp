#include "lockstep/backend/cpu/cpu_backend.h"

#include <omp.h>
#include <sys/mman.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <map>

#include "backend/cpu/background_reducer.h"
#include "backend/cpu/expansion.h"
#include "backend/cpu/flush_denormals.h"
#include "backend/cpu/onednn_ops.h"
#include "backend/cpu/simd_kernels.h"
#include "backend/cpu/unfolding.h"
#include "backend/cpu/winograd.h"
#include "lockstep/core/activity.h"
#include "lockstep/core/error.h"
#include "lockstep/core/stopwatch.h"
#include "lockstep/core/units.h"
#include "lockstep/ops/all.h"
#include "lockstep/portable/all.h"

namespace lockstep::cpu {
namespace {

using Kernel = std::function<void()>;

/// One way to compute a launch. Planning reads its workspace, and loading binds it to the launch's tensors.
struct Method {
  int64_t workspace_bytes;
  std::function<Kernel()> bind;
};

/// Covers shared libraries, oneDNN's generated code, MPI's buffers and the pieces in which checkpoints are streamed.
constexpr int64_t kReservePerRank = 160 * kMebibyte;
/// Covers a stack, and the packing buffers that oneDNN's matrix products allocate for themselves below AVX-512.
constexpr int64_t kReservePerThread = 16 * kMebibyte;

template <class T>
concept RunsOnOneDnn = requires(const T& op, const Types& types) {
  describe(op, types, types, false);
};

/// oneDNN divides its work among an exact number of threads, and is silently wrong, or hangs, with fewer. So ask for no
/// more than OpenMP really starts, which OMP_THREAD_LIMIT and its like may lower.
int threads_granted(int wanted) {
  omp_set_dynamic(0);
  int granted = 0;
#pragma omp parallel num_threads(wanted) reduction(+ : granted)
  granted += 1;
  return granted;
}

/// The ops that take_apart() always expands.
template <class T>
concept IsTakenApart =
    OneOf<T, ops::LayerNormGrad, ops::CrossEntropyWithGrad, ops::ActivatedLinear, ops::NormPoolGrad, ops::Fp8Product>;

/// On the CPU, a team of a portable kernel is one thread.
struct LoneTeam {
  static void each(int64_t count, const auto& body) {
    for (int64_t at = 0; at < count; ++at) body(at);
  }
  static double sum(int64_t count, const auto& term) {
    double total = 0;
    each(count, [&](int64_t at) { total += term(at); });
    return total;
  }
  static bool leads() { return true; }
};

struct OnAllThreads {
  template <class Element>
  void in_teams(int64_t count, const Element& element) const {
    (*this)(count, [&](int64_t at) { element(at, LoneTeam{}); });
  }

  template <class Element>
  void operator()(int64_t count, const Element& element) const {
#pragma omp parallel for schedule(static) firstprivate(element) if (count > 256)
    for (int64_t at = 0; at < count; ++at) element(at);
  }
};

class CpuExecutable final : public Executable {
 public:
  CpuExecutable(std::vector<Launch> launches, int threads) : launches(std::move(launches)), threads_(threads) {}

  void run() override {
    omp_set_num_threads(threads_);
    const FlushDenormals flush;
    for (const Kernel& kernel : kernels) {
      kernel();
      activity::pulse();
    }
  }

  std::vector<LaunchTime> run_timed() override {
    omp_set_num_threads(threads_);
    const FlushDenormals flush;
    std::vector<LaunchTime> times;
    for (std::size_t index = 0; index < kernels.size(); ++index) {
      const Stopwatch stopwatch;
      kernels[index]();
      times.push_back(LaunchTime::of(launches[index], stopwatch.seconds()));
      activity::pulse();
    }
    return times;
  }

  const std::vector<Launch> launches;  // The kernels point into it.
  std::vector<Kernel> kernels;

 private:
  int threads_;
};

class CpuBackend final : public Backend {
 public:
  CpuBackend(const Options& options, const Cluster& cluster) : options_(options), reducer_(cluster) {
    options_.threads = threads_granted(options.threads);
    add_ops(ops::AllOps{});
  }

  std::string name() const override { return "cpu"; }

  std::string description() const override {
    return fmt::format("cpu ({}, {})", to_string(options_.isa), count_of(options_.threads, "thread"));
  }

  std::string platform() const override { return fmt::format("{}, oneDNN {}", description(), onednn_version()); }

  bool prefers_bf16() const override { return !widens_bf16() && onednn_has_fast_bf16(); }

  int64_t workspace_bytes(const Node& node) const override {
    omp_set_num_threads(options_.threads);
    activity::pulse();
    return at_place(node.path, [&] { return measure_any(unplaced(node)); });
  }

  int64_t reserve_bytes() const override { return kReservePerRank + options_.threads * kReservePerThread; }

  DeviceMemory allocate(int64_t bytes) override {
    if (bytes == 0) return {};
    void* memory = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (memory == MAP_FAILED) {
      refuse("cannot allocate {} of memory; lower train.micro_batch_size, or raise the limit that `ulimit -v` shows",
             format_bytes(bytes));
    }
    madvise(memory, bytes, MADV_HUGEPAGE);  // Only advice: fewer TLB misses where the kernel follows it.
    return {static_cast<std::byte*>(memory), [bytes](std::byte* block) { munmap(block, bytes); }};
  }

  void upload(std::byte* destination, std::span<const std::byte> source) override {
    std::memcpy(destination, source.data(), source.size());
  }

  void download(std::span<std::byte> destination, const std::byte* source) override {
    std::memcpy(destination.data(), source, destination.size());
  }

  std::unique_ptr<Executable> load(std::vector<Launch> launches) override {
    omp_set_num_threads(options_.threads);
    auto executable = std::make_unique<CpuExecutable>(std::move(launches), options_.threads);
    for (const Launch& launch : executable->launches) {
      activity::pulse();
      executable->kernels.push_back(at_place(launch.path, [&] { return bind_any(launch); }));
    }
    return executable;
  }

 private:
  struct Entry {
    int64_t (CpuBackend::*measure)(const Launch&) const;
    bool reads_any_type;
    Kernel (CpuBackend::*bind)(const Launch&);
  };

  template <class... Ops>
  void add_ops(ops::OpList<Ops...> /*list*/) {
    entries_ = {
        {Ops::kName,
         {&CpuBackend::measure<Ops>, portable::Serves<Ops> || OneOf<Ops, ops::AllReduceStart, ops::AllReduceWait>,
          &CpuBackend::bind<Ops>}}...};
  }

  bool widens_bf16() const { return options_.isa != Isa::kAvx512; }

  /// Our product is faster than oneDNN's with AVX2. With AVX-512, oneDNN's is kept, and ours has not been timed.
  bool has_own_product() const { return options_.isa != Isa::kAvx512; }

  static bool only_converts(const Launch& launch) {
    const auto is_f32 = [](const Tensor& tensor) { return tensor.type.dtype == DType::kF32; };
    return is_one_of<ops::CopyInto>(launch.op) && std::ranges::count_if(launch.inputs, is_f32) == 1;
  }

  std::optional<Expansion> expansion_of(const Launch& launch) const {
    if (entries_.at(launch.op.name()).reads_any_type || only_converts(launch)) return {};
    if (std::optional<Expansion> parts = take_apart(launch)) return parts;
    const bool is_bf16_product = has_own_product() &&
                                 is_one_of<ops::Linear, ops::LinearGradInput, ops::LinearGradWeight>(launch.op) &&
                                 launch.inputs[0].type.dtype == DType::kBF16;
    if (is_bf16_product || std::ranges::any_of(launch.inputs, is_emulated) ||
        std::ranges::any_of(launch.outputs, is_emulated))
      return widen(launch);
    return {};
  }

  int64_t measure_any(const Launch& launch) const {
    const std::optional<Expansion> expansion = expansion_of(launch);
    if (!expansion) return (this->*entries_.at(launch.op.name()).measure)(launch);
    int64_t most = 0;
    for (const Launch& part : expansion->launches) most = std::max(most, measure_any(part));
    return expansion->bytes + most;
  }

  Kernel bind_any(const Launch& launch) {
    if (only_converts(launch)) return [kernel = simd_kernel<Conversion>(options_.isa), &launch] { kernel({}, launch); };
    std::optional<Expansion> expansion = expansion_of(launch);
    if (!expansion) return (this->*entries_.at(launch.op.name()).bind)(launch);
    const auto parts = std::make_shared<CpuExecutable>(std::move(expansion->launches), options_.threads);
    for (const Launch& part : parts->launches) parts->kernels.push_back(bind_any(part));
    return [parts] {
      for (const Kernel& kernel : parts->kernels) kernel();
    };
  }

  /// Chooses how a linear op or a convolution is computed.
  template <RunsOnOneDnn T>
  Method method_of(const T& op, const Launch& launch) const {
    const Isa isa = options_.isa;
    if (has_own_product()) {
      if (const auto product = MatrixProduct::of(launch, options_.threads))
        return {product->workspace_bytes, [=, &launch] { return product->bind(launch, isa); }};
      if (const auto unfolding = Unfolding::of(launch, options_.threads))
        return {unfolding->workspace_bytes(), [=, &launch] { return unfolding->bind(launch, isa); }};
    }
    if (const auto winograd = Winograd::of(launch, has_own_product(), options_.threads))
      return {winograd->workspace_bytes(), [=, &launch] { return winograd->bind(launch, isa); }};
    const OneDnnRecipe recipe = describe(op, types_of(launch.inputs), types_of(launch.outputs), widens_bf16());
    return {recipe.workspace_bytes(), [=, &launch] { return recipe.bind(launch); }};
  }

  template <class T>
  int64_t measure(const Launch& launch) const {
    const T& op = *launch.op.as<T>();
    if constexpr (RunsOnOneDnn<T>) {
      try {
        return method_of(op, launch).workspace_bytes;
      } catch (const TooLargeForOneDnn&) {
        // The plan then reports how far the job exceeds the memory. If the job fits after all, bind() refuses it.
        return 0;
      }
    } else if constexpr (portable::Serves<T> || IsTakenApart<T> || OneOf<T, ops::AllReduceStart, ops::AllReduceWait>) {
      return 0;  // A portable kernel has no workspace, and a collective works in place.
    } else {
      return SimdWorkspace{launch, options_.threads}(op);
    }
  }

  template <class T>
  Kernel bind(const Launch& launch) {
    const T& op = *launch.op.as<T>();
    if constexpr (std::is_same_v<T, ops::AllReduceStart>) {
      return [this, op, &bucket = launch.outputs[T::kPending]] { reducer_.start(bucket, op); };
    } else if constexpr (std::is_same_v<T, ops::AllReduceWait>) {
      return [this] { reducer_.wait_for_oldest(); };
    } else if constexpr (RunsOnOneDnn<T>) {
      return method_of(op, launch).bind();
    } else if constexpr (portable::Serves<T>) {
      return [&op, &launch] { portable::run(op, launch, OnAllThreads{}); };
    } else if constexpr (IsTakenApart<T>) {
      fail("{} has not been taken apart", T::kName);
    } else {
      return [kernel = simd_kernel<T>(options_.isa), &op, &launch] { kernel(op, launch); };
    }
  }

  Options options_;
  BackgroundReducer reducer_;
  std::map<std::string_view, Entry> entries_;
};

}  // namespace

std::string to_string(Isa isa) {
  static constexpr std::array kNames{"baseline", "avx2", "avx512"};
  return kNames.at(static_cast<std::size_t>(isa));
}

std::unique_ptr<Backend> make_backend(const Options& options, const Cluster& cluster) {
  return std::make_unique<CpuBackend>(options, cluster);
}

}  // namespace lockstep::cpu
