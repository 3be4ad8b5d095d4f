#pragma once

#include <cstddef>
#include <functional>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "lockstep/core/rank_group.h"
#include "lockstep/device/launch.h"
#include "lockstep/graph/graph.h"

namespace lockstep {

/// What planning needs to know of a device. A target allocates nothing.
class Target {
 public:
  virtual ~Target() = default;

  /// "cpu"
  virtual std::string name() const = 0;
  /// "cpu (avx512, 8 threads)"
  virtual std::string description() const = 0;
  /// Whether bf16 is faster than f32 here.
  virtual bool prefers_bf16() const = 0;
  /// Whether f16 is faster than f32 here.
  virtual bool prefers_f16() const { return false; }
  /// Whether the device multiplies fp8, or emulates that.
  virtual bool has_fp8() const { return true; }
  /// The device's peak rate in dense matrix products, in FLOP/s. 0 where it is not known.
  virtual double peak_flops(DType /*precision*/) const { return 0; }

  /// Whether tensors lie in memory apart from the host's.
  virtual bool has_own_memory() const { return false; }
  /// The scratch memory that the node's kernel needs while it runs.
  virtual int64_t workspace_bytes(const Node& node) const = 0;
  /// A bound on what a rank uses beyond its planned tensors: libraries, generated code, communication buffers.
  virtual int64_t reserve_bytes() const = 0;
  /// What the reserve must grow by, for a job that uploads this many bytes for a micro-batch.
  virtual int64_t reserve_for_uploads(int64_t /*bytes*/) const { return 0; }
  /// Whether a kernel that directly follows another is part of the same launch.
  virtual bool joins_launch(const Op& /*before*/, const Op& /*op*/) const { return false; }
  /// An estimate of a kernel's time, without that of its launch. 0 where the device's rates are not known.
  virtual double estimated_seconds(const Op& /*op*/, const Types& /*inputs*/, const Types& /*outputs*/) const {
    return 0;
  }
  /// ops::cost_of(), plus the passes over memory that only this device's kernels make.
  virtual ops::Cost cost_of(const Op& op, const Types& inputs, const Types& outputs) const {
    return ops::cost_of(op, inputs, outputs);
  }

  struct Variant {
    std::string key;
    std::string value;
    std::shared_ptr<const Target> target;
  };
  /// This device under each of its own settings that may save memory.
  virtual std::vector<Variant> leaner_variants() const { return {}; }
};

using DeviceMemory = std::unique_ptr<std::byte, std::function<void(std::byte*)>>;

/// A list of launches, prepared once and replayed many times.
class Executable {
 public:
  virtual ~Executable() = default;
  /// May return before the device has finished. Runs and uploads take effect in the order of their calls.
  virtual void run() = 0;
  /// Does what run() does, but times each launch, and so is a little slower.
  virtual std::vector<LaunchTime> run_timed() = 0;
};

/// The memory of a device that does not share the host's. `used_bytes` includes what other processes hold.
struct OwnMemory {
  int64_t free_bytes = 0;
  int64_t used_bytes = 0;
  double bandwidth = 0;  ///< The peak, in bytes a second.
};

/// For each problem that a backend has met, which of several engines it took. Engines round differently.
using EngineChoices = std::map<std::string, int64_t>;

/// A node's launch with its types, but no addresses.
inline Launch unplaced(const Node& node) {
  Launch launch{.op = node.op, .path = node.path};
  for (const Value& input : node.inputs) launch.inputs.push_back({nullptr, input.type});
  for (const Value& output : node.outputs) launch.outputs.push_back({nullptr, output.type});
  return launch;
}

/// All graphs that a job will run.
using Graphs = std::vector<const Graph*>;

/// One rank's device.
class Backend : public Target {
 public:
  /// Returns zeroed memory, aligned for any tensor.
  virtual DeviceMemory allocate(int64_t bytes) = 0;
  /// The source may be reused as soon as this returns.
  virtual void upload(std::byte* destination, std::span<const std::byte> source) = 0;
  /// Waits for all earlier work.
  virtual void download(std::span<std::byte> destination, const std::byte* source) = 0;
  /// Takes the memory that reserve_for_uploads() has counted.
  virtual void expect_uploads(int64_t /*bytes*/) {}
  /// Collective. Readies the groups of ranks in which programs will run collectives. All ranks together are always
  /// ready.
  virtual void connect(const std::vector<RankGroup>& /*groups*/) {}
  /// Chooses how the ops will be computed, which may take as much memory as the largest of them. So call it before
  /// the job's tensors are allocated; load() does it for the ops that have not been prepared.
  virtual void prepare(const Graphs& /*graphs*/) {}
  /// Loading may overwrite what the launches write, except for states other than the sums, which each step restarts.
  virtual std::unique_ptr<Executable> load(std::vector<Launch> launches) = 0;

  /// Returns a function that waits for the work so far, and not for what comes after it.
  virtual std::function<void()> fence() {
    return [] {};
  }
  /// What else, besides the inputs, decides the bits of a result: the hardware, the threads, the libraries.
  virtual std::string platform() const { return description(); }
  virtual OwnMemory own_memory() const { return {}; }
  /// Null unless prepare() chooses engines by timing them. prepare() keeps the choices found here, and adds new ones.
  virtual EngineChoices* engine_choices() { return nullptr; }
};

}  // namespace lockstep
