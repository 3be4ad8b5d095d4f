#include "lockstep/data/dataset.h"

#include "data/sources.h"

namespace lockstep {

Data load_data(const DataConfig& config, int64_t memory_limit) {
  return std::visit([&](const auto& source) { return load_source(source, memory_limit); }, config);
}

}  // namespace lockstep
