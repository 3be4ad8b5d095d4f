#include "lockstep/nn/residual.h"

#include <algorithm>

#include "lockstep/nn/layers.h"
#include "lockstep/ops/elementwise.h"

namespace lockstep::nn {

ResidualStream::ResidualStream(const Scope& scope, Value x, const Options& options)
    : options_(options), written_(options.reversible ? cast(scope, x, DType::kF32) : x), read_(written_) {}

void ResidualStream::add(const Scope& scope, const Branch& branch, int64_t chunk) {
  using enum Segment::Kind;
  const int64_t tokens = read_.shape()[1];
  if (chunk == 0 || chunk > tokens || scope.builder().whole_layers) chunk = tokens;
  const Segment::Kind kind = options_.reversible ? kReversible : chunk < tokens ? kRecomputed : kRecomputable;

  for (int64_t first = 0; first < tokens; first += chunk) {
    scope.segment(kind, [&] {
      Value y = branch(scope, slice(scope, read_, first, std::min(chunk, tokens - first), scope.precision()));
      y = dropout(scope / "dropout", y, options_.dropout, first);
      written_ = kind == kRecomputable ? add_branch(scope, written_, y, drop_path_) : add_at(scope, written_, first, y);
    });
  }
  if (options_.reversible) {
    std::swap(written_, read_);
  } else {
    read_ = written_;
  }
}

Value ResidualStream::sum(const Scope& scope) const {
  return options_.reversible ? cast(scope, scope.emit(ops::Add{}, written_, read_), scope.precision()) : read_;
}

Value ResidualStream::side_by_side(const Scope& scope) const {
  return options_.reversible ? concatenate(scope, {written_, read_}) : read_;
}

}  // namespace lockstep::nn
