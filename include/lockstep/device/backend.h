#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "lockstep/device/launch.h"
#include "lockstep/graph/graph.h"

namespace lockstep {

/// What planning needs to know of a device. It allocates nothing.
class Target {
 public:
  virtual ~Target() = default;

  /// "cpu"
  virtual std::string name() const = 0;
  /// "cpu (avx512, 8 threads)"
  virtual std::string description() const = 0;
  /// Whether bf16 is faster than f32 here.
  virtual bool prefers_bf16() const = 0;
  /// The scratch memory that the node's kernel needs while it runs.
  virtual int64_t workspace_bytes(const Node& node) const = 0;
  /// A bound on what a rank uses beyond its planned tensors: libraries, generated code, communication buffers.
  virtual int64_t reserve_bytes() const = 0;
};

using DeviceMemory = std::unique_ptr<std::byte, std::function<void(std::byte*)>>;

/// A list of launches, prepared once and replayed many times.
class Executable {
 public:
  virtual ~Executable() = default;
  /// May return before the device has finished. Runs and uploads take effect in the order of their calls.
  virtual void run() = 0;
};

/// One rank's device.
class Backend : public Target {
 public:
  /// Zeroed, and aligned for any tensor.
  virtual DeviceMemory allocate(int64_t bytes) = 0;
  /// The source may be reused as soon as this returns.
  virtual void upload(std::byte* destination, std::span<const std::byte> source) = 0;
  /// Waits for all earlier work.
  virtual void download(std::span<std::byte> destination, const std::byte* source) = 0;
  virtual std::unique_ptr<Executable> load(std::vector<Launch> launches) = 0;
};

}  // namespace lockstep
