#pragma once

#include <memory>
#include <optional>
#include <span>

#include "lockstep/compile/program.h"
#include "lockstep/device/backend.h"
#include "lockstep/graph/state.h"

namespace lockstep {

/// Owns a rank's two allocations, turns programs into executables on them, and moves tensors to and from the host.
class Executor {
 public:
  /// With `poison_dead_memory`, executables fill every arena region with NaN after its last use. A sanitizer sees the
  /// arena as one valid block, so this is how tests catch a kernel that reads memory it should not.
  Executor(Backend& backend, int64_t persistent_bytes, int64_t arena_bytes, bool poison_dead_memory = false);

  /// The executable must not outlive this executor.
  std::unique_ptr<Executable> load(const Program& program);

  /// Like load(), but the executable waits after each op, and fails at the first fault or non-finite result.
  std::unique_ptr<Executable> load_checked(const Program& program);

  /// Runs the program op by op. Returns the layer and op of the first result that is not finite. It goes on to the end,
  /// since other ranks may wait for this one's collectives.
  std::optional<std::string> find_non_finite(const Program& program);

  /// These copy a range of the state's logical elements, starting at element `first`, and skip its padding. The range
  /// must lie within State::own_elements().
  void write(const State& state, std::span<const std::byte> source, int64_t first = 0);
  void read(const State& state, std::span<std::byte> destination, int64_t first = 0);

  /// Like write(), and rounds the values if the state is in bf16.
  void write_floats(const State& state, std::span<const float> values, int64_t first = 0);
  /// Like read(), and widens the values if the state is in bf16.
  void read_floats(const State& state, std::span<float> values, int64_t first = 0);

  template <class T>
  void write_scalar(const State& state, T value) {
    write(state, std::as_bytes(std::span(&value, 1)));
  }

  template <class T>
  T read_scalar(const State& state, int64_t element = 0) {
    T value{};
    read(state, std::as_writable_bytes(std::span(&value, 1)), element);
    return value;
  }

  /// Copies out one of the results of the program that ran last.
  void read(const Region& result, std::span<std::byte> destination);
  /// Copies out the result with index `result`, which is f32 or bf16, as floats.
  std::vector<float> read_floats(const Program& program, std::size_t result);

 private:
  void write_nf4(const State& state, std::span<const float> values, int64_t first);
  void read_nf4(const State& state, std::span<float> values, int64_t first);
  class CheckedExecutable;

  std::byte* address(const Region& region) const;
  Launch launch_of(const Program& program, std::size_t node_index) const;
  /// The program's launches in groups that can run alone: one op, or a collective's start and its wait.
  std::vector<std::vector<Launch>> separate_launches(const Program& program) const;
  bool is_finite(const Tensor& tensor);
  bool has_finite_results(const Launch& launch);
  Launch poison(const Region& region) const;

  Backend& backend_;
  DeviceMemory persistent_;
  DeviceMemory arena_;
  bool poison_dead_memory_;
};

}  // namespace lockstep
