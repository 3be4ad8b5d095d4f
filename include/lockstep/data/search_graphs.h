#pragma once

/// The fields of a graph to be searched. Its labels are each node's parent. A node that is padding has rows of zeros.
namespace lockstep::field {

constexpr const char* kFeatures = "features";  ///< f32[nodes, 2]: a node's position from 0 to 1, and 1 for the source.
constexpr const char* kEdges = "edges";        ///< f32[nodes, nodes]: 1 between neighbours, and from a node to itself.
/// The hints, one-hot, after each level of the search. At level 0 they tell only which node is the source.
constexpr const char* kReached = "reached";  ///< f32[levels + 1, nodes, 2]
constexpr const char* kParents = "parents";  ///< f32[levels + 1, nodes, nodes]

}  // namespace lockstep::field
