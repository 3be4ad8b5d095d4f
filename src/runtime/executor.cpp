#include "lockstep/runtime/executor.h"

#include <algorithm>
#include <bit>
#include <map>

#include "lockstep/core/error.h"
#include "lockstep/core/small_floats.h"
#include "lockstep/formulas/nf4.h"
#include "lockstep/ops/elementwise.h"

namespace lockstep {
namespace {

/// Calls copy(offset in the persistent block, offset on the host, bytes) for each contiguous piece of a range of the
/// state's logical elements.
template <class Copy>
void for_each_piece(const State& state, int64_t first, int64_t bytes, const Copy& copy) {
  const Shape& logical = state.logical_shape;
  const Shape& stored = state.type.shape;
  const int64_t element_bytes = size_of(state.type.dtype);
  const int64_t end = first + bytes / element_bytes;
  const ElementRange own = state.own_elements();
  if (first < own.begin || end > own.end || bytes % element_bytes != 0) {
    fail("{} is {} and has no {} bytes from element {}", state.name, to_string(state.logical_type()), bytes, first);
  }
  if (state.is_sharded()) return copy(state.offset + (first - own.begin) * element_bytes, 0, bytes);

  int64_t contiguous = 1;
  for (int axis = logical.rank() - 1; axis >= 0; --axis) {
    contiguous *= logical[axis];
    if (logical[axis] != stored[axis]) break;
  }
  for (int64_t element = first; element < end;) {
    int64_t stored_element = 0;
    for (int64_t axis = logical.rank() - 1, rest = element, stride = 1; axis >= 0; --axis) {
      stored_element += rest % logical[static_cast<int>(axis)] * stride;
      rest /= logical[static_cast<int>(axis)];
      stride *= stored[static_cast<int>(axis)];
    }
    const int64_t count = std::min(end - element, contiguous - element % contiguous);
    copy(state.offset + stored_element * element_bytes, (element - first) * element_bytes, count * element_bytes);
    element += count;
  }
}

/// Returns, for each node, the arena regions that are dead once it has run.
std::vector<std::vector<Region>> find_dying_regions(const Program& program) {
  const std::vector<Node>& nodes = program.graph.nodes;
  std::vector<bool> used_later(program.graph.value_count);
  std::map<int64_t, int> live_at_offset;  // Values that share memory share their offset.
  const auto revive = [&](const Value& value) {
    const Region& region = program.values[value.id];
    if (!used_later[value.id] && region.block == Block::kArena) ++live_at_offset[region.offset];
    used_later[value.id] = true;
  };
  for (const Value& result : program.results) revive(result);

  std::vector<std::vector<Region>> dying(nodes.size());
  for (std::size_t index = nodes.size(); index-- > 0;) {
    std::vector<Value> touched = nodes[index].inputs;
    touched.insert(touched.end(), nodes[index].outputs.begin(), nodes[index].outputs.end());
    std::erase_if(touched, [](const Value& value) { return !value; });
    for (const Value& value : touched) {
      const Region& region = program.values[value.id];
      if (region.block == Block::kArena && live_at_offset[region.offset] == 0) dying[index].push_back(region);
      revive(value);
    }
    for (const Value& output : nodes[index].outputs) {
      if (output && program.values[output.id].block == Block::kArena) {
        --live_at_offset[program.values[output.id].offset];
      }
    }
    if (program.workspaces[index].bytes > 0) dying[index].push_back(program.workspaces[index]);
  }
  return dying;
}

constexpr int64_t kConvertedAtOnce = 1 << 20;

using formulas::Nf4Block;

int64_t nf4_offset(const State& state, int64_t first) {
  if (first % Nf4Block::kElements != 0) fail("{} is in NF4, and element {} begins no block", state.name, first);
  return state.offset + first / Nf4Block::kElements * int64_t{sizeof(Nf4Block)};
}

}  // namespace

Executor::Executor(Backend& backend, int64_t persistent_bytes, int64_t arena_bytes, bool poison_dead_memory)
    : backend_(backend),
      persistent_(backend.allocate(persistent_bytes)),
      arena_(backend.allocate(arena_bytes)),
      poison_dead_memory_(poison_dead_memory) {}

std::unique_ptr<Executable> Executor::load(const Program& program) {
  std::vector<Launch> launches;
  std::vector<std::vector<Region>> dying(program.graph.nodes.size());
  if (poison_dead_memory_ && program.arena_bytes > 0) {
    dying = find_dying_regions(program);
    launches.push_back(poison({.bytes = program.arena_bytes}));
  }
  for (std::size_t index = 0; index < program.graph.nodes.size(); ++index) {
    if (program.graph.nodes[index].has_kernel()) launches.push_back(launch_of(program, index));
    for (const Region& region : dying[index]) launches.push_back(poison(region));
  }
  return backend_.load(std::move(launches));
}

void Executor::write(const State& state, std::span<const std::byte> source, int64_t first) {
  for_each_piece(state, first, std::ssize(source), [&](int64_t device, int64_t host, int64_t bytes) {
    backend_.upload(persistent_.get() + device, source.subspan(host, bytes));
  });
}

void Executor::write_floats(const State& state, std::span<const float> values, int64_t first) {
  if (state.is_nf4()) return write_nf4(state, values, first);
  if (state.type.dtype == DType::kF32) return write(state, std::as_bytes(values), first);
  with_float_type(state.type.dtype, [&]<class T>(T) {
    std::vector<T> rounded;
    for (int64_t done = 0; done < std::ssize(values); done += kConvertedAtOnce) {
      rounded.resize(std::min(kConvertedAtOnce, std::ssize(values) - done));
      std::ranges::transform(values.subspan(done, rounded.size()), rounded.begin(),
                             [](float value) { return from_float<T>(value); });
      write(state, std::as_bytes(std::span(rounded)), first + done);
    }
  });
}

void Executor::read(const State& state, std::span<std::byte> destination, int64_t first) {
  for_each_piece(state, first, std::ssize(destination), [&](int64_t device, int64_t host, int64_t bytes) {
    backend_.download(destination.subspan(host, bytes), persistent_.get() + device);
  });
}

void Executor::read_floats(const State& state, std::span<float> values, int64_t first) {
  if (state.is_nf4()) return read_nf4(state, values, first);
  if (state.type.dtype == DType::kF32) return read(state, std::as_writable_bytes(values), first);
  with_float_type(state.type.dtype, [&]<class T>(T) {
    std::vector<T> narrow;
    for (int64_t done = 0; done < std::ssize(values); done += kConvertedAtOnce) {
      narrow.resize(std::min(kConvertedAtOnce, std::ssize(values) - done));
      read(state, std::as_writable_bytes(std::span(narrow)), first + done);
      std::ranges::transform(narrow, values.begin() + done, [](T value) { return to_float(value); });
    }
  });
}

void Executor::write_nf4(const State& state, std::span<const float> values, int64_t first) {
  std::vector<Nf4Block> blocks;
  for (std::size_t at = 0; at < values.size(); at += Nf4Block::kElements)
    blocks.push_back(Nf4Block::of(values.subspan(at, std::min<std::size_t>(Nf4Block::kElements, values.size() - at))));
  backend_.upload(persistent_.get() + nf4_offset(state, first), std::as_bytes(std::span(blocks)));
}

void Executor::read_nf4(const State& state, std::span<float> values, int64_t first) {
  std::vector<Nf4Block> blocks(ceil_div(std::ssize(values), Nf4Block::kElements));
  backend_.download(std::as_writable_bytes(std::span(blocks)), persistent_.get() + nf4_offset(state, first));
  for (std::size_t at = 0; at < values.size(); ++at)
    values[at] = blocks[at / Nf4Block::kElements][static_cast<int>(at % Nf4Block::kElements)];
}

void Executor::read(const Region& result, std::span<std::byte> destination) {
  backend_.download(destination.first(result.bytes), address(result));
}

std::vector<float> Executor::read_floats(const Program& program, std::size_t result) {
  const Value& value = program.results[result];
  std::vector<float> floats(value.shape().elements());
  with_float_type(value.dtype(), [&]<class T>(T) {
    std::vector<T> narrow(sizeof(T) < sizeof(float) ? floats.size() : 0);
    read(program.values[value.id],
         narrow.empty() ? std::as_writable_bytes(std::span(floats)) : std::as_writable_bytes(std::span(narrow)));
    std::ranges::transform(narrow, floats.begin(), [](T element) { return to_float(element); });
  });
  return floats;
}

std::byte* Executor::address(const Region& region) const {
  return (region.block == Block::kArena ? arena_ : persistent_).get() + region.offset;
}

Launch Executor::launch_of(const Program& program, std::size_t node_index) const {
  const auto bind = [&](const std::vector<Value>& values) {
    std::vector<Tensor> tensors;
    tensors.reserve(values.size());
    for (const Value& value : values) {
      tensors.push_back({value ? address(program.values[value.id]) : nullptr, value.type});
    }
    return tensors;
  };
  const Node& node = program.graph.nodes[node_index];
  return {node.op, bind(node.inputs), bind(node.outputs), address(program.workspaces[node_index]), node.path};
}

Launch Executor::poison(const Region& region) const {
  // All bits set is a NaN in every floating type. Rounding the size up stays within the region's alignment padding.
  const ops::Fill fill{{ceil_div(region.bytes, sizeof(float))}, std::bit_cast<float>(~std::uint32_t{0})};
  return {.op = Op(fill), .outputs = {{address(region), f32(fill.shape)}}, .path = "poison"};
}

}  // namespace lockstep
