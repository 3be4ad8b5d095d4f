#pragma once

#include <optional>
#include <span>
#include <vector>

#include "lockstep/config/config.h"

namespace lockstep::test {

/// Loads the section `data` for a model.
inline Data load_data(const Json& model, const Json& data, const std::optional<TokenizerFiles>& tokenizer = {}) {
  const Config config = Config::from_json({{"model", model}, {"data", data}, {"train", {{"steps", 1}}}});
  return config.data->load({.tokenizer = tokenizer}, {int64_t{1} << 30});
}

inline Data load_data(const Config& config) { return config.data->load(config.data->index(), {int64_t{1} << 30}); }

template <class T>
std::vector<T> values_in(const SampleBuffer& samples, const char* name) {
  const std::span values = samples.all<T>(name);
  return {values.begin(), values.end()};
}

inline SampleBuffer read_sample(const Dataset& dataset, const SampleLayout& layout, int64_t index) {
  SampleBuffer buffer(layout, 1);
  dataset.read(index, buffer.row(0));
  return buffer;
}

}  // namespace lockstep::test
