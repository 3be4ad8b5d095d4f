#include "lockstep/replica/frozen_originals.h"

#include <algorithm>

#include "lockstep/core/error.h"
#include "lockstep/core/small_floats.h"

namespace lockstep {

void FrozenOriginals::keep(const State& weight, int64_t first, std::span<const float> values) {
  if (weight.type.dtype == DType::kF32 || weight.trainable) return;
  if (first == weight.own_elements().begin) runs_.erase(weight.name);
  if (std::ranges::all_of(values, [dtype = weight.type.dtype == DType::kF16 ? DType::kF16 : DType::kBF16](float value) {
        return rounded_to(dtype, value) == value;
      }))
    return;
  try {
    if (!file_) file_.emplace(File::anonymous());
    file_->write(std::as_bytes(values));
  } catch (const Error& error) {
    refuse("{}; set TMPDIR to a folder with room for the frozen weights", error.what());
  }
  runs_[weight.name].push_back({first, std::ssize(values), file_bytes_});
  file_bytes_ += std::ssize(std::as_bytes(values));
}

void FrozenOriginals::restore(const std::string& weight, int64_t first, std::span<float> values) const {
  const auto runs = runs_.find(weight);
  if (runs == runs_.end()) return;
  for (const Run& run : runs->second) {
    const int64_t begin = std::max(first, run.first);
    const int64_t end = std::min(first + std::ssize(values), run.first + run.count);
    if (begin >= end) continue;
    file_->read(run.offset + (begin - run.first) * size_of(DType::kF32),
                std::as_writable_bytes(values.subspan(begin - first, end - begin)));
  }
}

}  // namespace lockstep
