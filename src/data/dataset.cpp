#include "lockstep/data/dataset.h"

#include <algorithm>

#include "data/image_index.h"
#include "data/sources.h"

namespace lockstep {

std::size_t SampleLayout::bucket_for(int64_t length) const {
  return std::ranges::lower_bound(shorter_lengths, length) - shorter_lengths.begin();
}

SampleLayout SampleLayout::of_bucket(std::size_t bucket) const {
  if (bucket == shorter_lengths.size()) return {input, labels};
  return {i32({shorter_lengths[bucket]}), {shorter_lengths[bucket]}};
}

SampleLayout bucketed_layout(int64_t longest) {
  SampleLayout layout{i32({longest}), {longest}};
  // 8, 12, 16, 24, 32, 48 and so on: padding takes about a sixth of the work, and each bucket has programs of its own.
  for (int64_t power = 8; power < longest; power *= 2) {
    layout.shorter_lengths.push_back(power);
    if (power + power / 2 < longest) layout.shorter_lengths.push_back(power + power / 2);
  }
  return layout;
}

DataIndex index_data(const DataConfig& stated) {
  if (!std::holds_alternative<ImageFilesConfig>(stated)) return {};
  const DataConfig config = with_patterns_expanded(stated);
  const auto* files = std::get_if<ImageFilesConfig>(&config);
  DataIndex index{at_place("data.train", [&] { return make_image_index(*files, files->train); })};
  if (files->eval.empty() || files->eval == files->train) return index;
  index.eval = at_place("data.eval", [&] { return make_image_index(*files, files->eval); });
  return index;
}

Data load_data(const DataConfig& config, int64_t memory_limit, DataIndex index, int threads) {
  return std::visit(
      [&]<class Source>(const Source& source) {
        if constexpr (std::is_same_v<Source, ImageFilesConfig>) {
          return load_source(source, std::move(index));
        } else if constexpr (std::is_base_of_v<TokenStreamConfig, Source> ||
                             std::is_same_v<Source, ParallelTextConfig>) {
          return load_source(source, index.tokenizer, memory_limit, threads);
        } else {
          return load_source(source, memory_limit);
        }
      },
      with_patterns_expanded(config));
}

}  // namespace lockstep
