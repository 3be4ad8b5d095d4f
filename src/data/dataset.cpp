#include "lockstep/data/dataset.h"

#include "data/image_index.h"
#include "data/sources.h"

namespace lockstep {

DataIndex index_data(const DataConfig& config) {
  const auto* files = std::get_if<ImageFilesConfig>(&config);
  if (files == nullptr) return {};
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
        } else if constexpr (std::is_base_of_v<TokenStreamConfig, Source>) {
          return load_source(source, index.tokenizer, threads);
        } else {
          return load_source(source, memory_limit);
        }
      },
      config);
}

}  // namespace lockstep
