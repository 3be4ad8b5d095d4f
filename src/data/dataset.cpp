#include "lockstep/data/dataset.h"

#include <algorithm>
#include <set>

#include "data/sources.h"
#include "lockstep/core/activity.h"
#include "lockstep/core/log.h"
#include "lockstep/core/units.h"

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

std::string describe_leak(int64_t copies, int64_t all, const std::string& thing) {
  if (copies == 0) return "";
  return fmt::format(
      "training has a copy of {} of the {} that are evaluated, so the score will be too good; remove the copies from "
      "data.train",
      format_count(copies), count_of(all, thing));
}

std::vector<bool> kept_for_training(const std::vector<Path>& train, const std::vector<Path>& eval) {
  std::vector<bool> kept(train.size(), true);
  if (eval.empty()) return kept;
  const auto identity = [](const Path& file) {
    activity::pulse();
    std::error_code shown_when_read;
    return std::filesystem::weakly_canonical(file, shown_when_read);
  };
  std::set<Path> evaluated;
  for (const Path& file : eval) evaluated.insert(identity(file));
  for (std::size_t index = 0; index < train.size(); ++index) kept[index] = !evaluated.contains(identity(train[index]));
  const int64_t left_out = std::ranges::count(kept, false);
  if (left_out == std::ssize(kept))
    kept.flip();
  else if (left_out > 0)
    log::info("training leaves out {} that data.eval names too", count_of(left_out, "path"));
  return kept;
}

DataIndex index_data(const DataConfig& stated) {
  if (!std::holds_alternative<ImageFilesConfig>(stated)) return {};
  return index_image_files(std::get<ImageFilesConfig>(with_patterns_expanded(stated)));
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
