#include "lockstep/nn/slicing.h"

#include "lockstep/ops/layout.h"
#include "lockstep/ops/views.h"

namespace lockstep::nn {

Value cast(const Scope& scope, Value x, DType dtype) { return slice(scope, x, 0, x.shape()[1], dtype); }

Value scale(const Scope& scope, Value x, double factor) {
  return factor == 1 ? x : scope.emit(ops::Slice{.length = x.shape()[1], .factor = static_cast<float>(factor)}, x);
}

Value slice(const Scope& scope, Value x, int64_t first, int64_t length, DType dtype) {
  const bool changes_nothing = first == 0 && length == x.shape()[1] && (dtype == DType::kAbsent || dtype == x.dtype());
  return changes_nothing ? x : scope.emit(ops::Slice{first, length, dtype}, x);
}

Value pad(const Scope& scope, Value x, int64_t before, int64_t length) {
  return scope.emit(ops::Slice{-before, length}, x);
}

Value add_at(const Scope& scope, Value whole, int64_t first, Value part) {
  return scope.emit(ops::Slice{-first, whole.shape()[1], whole.dtype()}, part, whole);
}

Value join_tokens(const Scope& scope, Value front, Value back) {
  const int64_t in_front = front.shape()[1];
  return add_at(scope, pad(scope, back, in_front, in_front + back.shape()[1]), 0, front);
}

Value concatenate(const Scope& scope, std::initializer_list<Value> parts) {
  int64_t width = 0;
  for (const Value& part : parts) width += part.shape().back();
  Value joined;
  int64_t first = 0;
  for (const Value& part : parts) {
    const Value rows = scope.emit(ops::Reshape{{part.shape().rows(), part.shape().back()}}, part);
    joined = scope.emit(ops::Slice{-first, width, scope.precision()}, rows, joined);
    first += part.shape().back();
  }
  return scope.emit(ops::Reshape{parts.begin()->shape().with_back(width)}, joined);
}

}  // namespace lockstep::nn
