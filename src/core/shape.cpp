#include "lockstep/core/shape.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "lockstep/core/error.h"

namespace lockstep {
namespace {

constexpr int64_t kMaxElements = int64_t{1} << 44;

}  // namespace

Shape::Shape(std::initializer_list<int64_t> extents) {
  for (const int64_t extent : extents) *this = appended(extent);
}

Shape Shape::without_back() const {
  Shape shorter;
  for (int axis = 0; axis + 1 < rank_; ++axis) shorter = shorter.appended(extents_[axis]);
  return shorter;
}

Shape Shape::without_front() const {
  Shape rest;
  for (int axis = 1; axis < rank_; ++axis) rest = rest.appended(extents_[axis]);
  return rest;
}

Shape Shape::prepended(int64_t extent) const {
  Shape longer{extent};
  for (const int64_t next : *this) longer = longer.appended(next);
  return longer;
}

Shape Shape::appended(int64_t extent) const {
  if (rank_ == kMaxRank) refuse("a tensor may have {} axes at most", kMaxRank);
  if (extent < 1) refuse("a tensor's extents must be at least 1, got {}", extent);
  if (extent > kMaxElements / elements_) {
    refuse("a tensor of {} x {} elements fits in no memory; use a smaller model or batch", to_string(*this), extent);
  }
  Shape longer = *this;
  longer.extents_[longer.rank_++] = extent;
  longer.elements_ *= extent;
  return longer;
}

std::string to_string(const Shape& shape) { return fmt::format("[{}]", fmt::join(shape, ",")); }

}  // namespace lockstep
