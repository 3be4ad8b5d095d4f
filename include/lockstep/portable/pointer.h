#pragma once

#include "lockstep/ops/pointer.h"
#include "lockstep/portable/elements.h"

namespace lockstep::portable {

/// The inputs of both passes. Nodes are counted through all samples.
struct Pointers {
  explicit Pointers(const Launch& launch)
      : nodes(launch.inputs[ops::Point::kKeys].shape()[1]),
        depth(launch.inputs[ops::Point::kKeys].shape()[2]),
        queries(launch.inputs[ops::Point::kQueries]),
        keys(launch.inputs[ops::Point::kKeys]),
        loyalty(launch.inputs[ops::Point::kLoyalty]),
        previous(launch.in<std::int32_t>(ops::Point::kPrevious)),
        edges(launch.in<float>(ops::Point::kEdges)) {}

  int64_t nodes;
  int64_t depth;
  Floats queries;
  Floats keys;
  Floats loyalty;
  const std::int32_t* previous;
  const float* edges;
};

/// Computes one node's logits.
struct PointFrom : Pointers {
  KERNEL_FN void operator()(int64_t node) const {
    const int64_t own = node % nodes;
    for (int64_t other = 0; other < nodes; ++other) {
      const int64_t target = node - own + other;
      float logit = ops::Point::kNoEdge;
      if (edges[target * nodes + own] != 0) {
        logit = previous[node] == other ? loyalty[node] : 0;
        for (int64_t d = 0; d < depth; ++d) logit += queries[node * depth + d] * keys[target * depth + d];
      }
      logits.set(node * nodes + other, logit);
    }
  }

  Floats logits;
};

void run(const ops::Point& /*op*/, const Launch& launch, const auto& for_each) {
  const Tensor& logits = launch.outputs[ops::Point::kLogits];
  for_each(logits.shape().rows(), PointFrom{Pointers(launch), Floats(logits)});
}

/// Computes the gradient of one element of a node's query and key.
struct PointBack : Pointers {
  KERNEL_FN void operator()(int64_t at) const {
    const int64_t node = at / depth;
    const int64_t own = node % nodes;
    float dquery = 0;
    float dkey = 0;
    float of_previous = 0;
    for (int64_t other = 0; other < nodes; ++other) {
      const int64_t target = node - own + other;
      const float outward = edges[target * nodes + own] != 0 ? dlogits[node * nodes + other] : 0;
      const float inward = edges[node * nodes + other] != 0 ? dlogits[target * nodes + own] : 0;
      dquery += outward * keys[at + (other - own) * depth];
      dkey += inward * queries[at + (other - own) * depth];
      of_previous += previous[node] == other ? outward : 0;
    }
    dqueries.set(at, dquery);
    dkeys.set(at, dkey);
    if (at == node * depth) dloyalty.set(node, of_previous);
  }

  Floats dlogits;
  Floats dqueries;
  Floats dkeys;
  Floats dloyalty;
};

void run(const ops::PointGrad& /*op*/, const Launch& launch, const auto& for_each) {
  using Self = ops::PointGrad;
  const auto& out = launch.outputs;
  for_each(out[Self::kDkeys].elements(),
           PointBack{Pointers(launch), Floats(launch.inputs[Self::kDlogits]), Floats(out[Self::kDqueries]),
                     Floats(out[Self::kDkeys]), Floats(out[Self::kDloyalty])});
}

}  // namespace lockstep::portable
