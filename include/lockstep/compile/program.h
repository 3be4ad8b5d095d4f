#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "lockstep/device/backend.h"
#include "lockstep/graph/graph.h"

namespace lockstep {

/// The two allocations of a rank. The arena holds what lives within one run of a program, and all programs share it.
enum class Block : std::uint8_t { kPersistent, kArena };

struct Region {
  Block block = Block::kArena;
  int64_t offset = 0;
  int64_t bytes = 0;

  bool operator==(const Region&) const = default;
};

/// A graph with an address for every value and every workspace.
struct Program {
  Graph graph;
  std::vector<Value> results;      ///< Values that stay whole after the last node.
  std::vector<Region> values;      ///< By value id.
  std::vector<Region> workspaces;  ///< By node index.
  int64_t arena_bytes = 0;
};

/// Lays the graph's values and workspaces out in the arena, reusing the memory of those that are dead.
Program plan_memory(Graph graph, const Target& target, std::span<const Value> results = {});

/// Fails, naming the layer, unless every node reads the very bytes that its inputs' producers wrote. The check shares
/// no logic with the planner. It also catches a graph that reads a state's old version, or a gradient bucket that is
/// being reduced.
void verify(const Program& program, int64_t persistent_bytes);

}  // namespace lockstep
