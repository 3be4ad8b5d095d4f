#pragma once

#include <functional>

#include "lockstep/graph/scope.h"

namespace lockstep::nn {

/// A Transformer's tokens [N, T, C], to which each sublayer adds a branch.
///
/// The reversible form (Gomez et al. 2017) has two streams in f32, and each branch reads one and adds to the other. The
/// backward pass takes the branches off again, so it needs nothing of a layer to have been kept.
class ResidualStream {
 public:
  using Branch = std::function<Value(const Scope& scope, Value x)>;

  struct Options {
    double dropout = 0;  ///< The dropout rate of each branch's output.
    bool reversible = false;
  };

  ResidualStream(const Scope& scope, Value x, const Options& options);

  /// A branch that treats each token alone may run on `chunk` tokens at a time, a multiple of 8. Its intermediate
  /// results then exist for one chunk only, in both passes.
  void add(const Scope& scope, const Branch& branch, int64_t chunk = 0);

  /// The rate of stochastic depth for the branches that follow, if they are whole and not reversible.
  void set_drop_path(double rate) { drop_path_ = rate; }

  /// Two ways to end the stream, in the precision of the activations. They differ only for a reversible stream.
  Value sum(const Scope& scope) const;
  Value side_by_side(const Scope& scope) const;

 private:
  Options options_;
  double drop_path_ = 0;
  Value written_;  // The stream that the next branch adds to.
  Value read_;     // The stream that the next branch reads.
};

}  // namespace lockstep::nn
