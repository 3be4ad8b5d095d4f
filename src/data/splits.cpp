
#include "data/splits.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <set>

#include "lockstep/core/activity.h"
#include "lockstep/core/log.h"
#include "lockstep/core/units.h"

namespace lockstep {

std::string describe_split(const SplitRules& rules) {
  std::vector<std::string> parts;
  if (rules.contains(kIdenticalImages))
    parts.push_back(fmt::format("keeps {} with an identical one", count_of(rules.at(kIdenticalImages), "image")));
  if (rules.contains(kSplitSources))
    parts.push_back(fmt::format("holds out a share of each of {} sources", rules.at(kSplitSources)));
  if (rules.contains(kCopiedTokens))
    parts.push_back(
        fmt::format("leaves out {} in copies of held-out files", count_of(rules.at(kCopiedTokens), "token")));
  return fmt::format("{}", fmt::join(parts, " and "));
}

std::string describe_split_change(const SplitRules& before, const SplitRules& now) {
  return now.empty() ? "no longer " + describe_split(before) : "now " + describe_split(now);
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

std::vector<FileGroup> entries_to_train_on(const SplitFiles& files) {
  const std::vector<bool> kept = kept_for_training(paths_of(files.train), paths_of(files.eval));
  auto is_kept = kept.begin();
  std::vector<FileGroup> entries;
  for (const FileGroup& stated : files.train) {
    FileGroup& entry = entries.emplace_back(FileGroup{.weight = stated.weight, .name = stated.describe()});
    for (std::size_t index = 0; index < stated.paths.size(); ++index) {
      if (!*is_kept++) continue;
      entry.paths.push_back(stated.paths[index]);
      if (!stated.targets.empty()) entry.targets.push_back(stated.targets[index]);
    }
  }
  return entries;
}

bool is_held_out(const std::string& text, double fraction) {
  return unit_interval(random_stream(0, "held out").draw(0, crc32_of(text)).word[0]) < fraction;
}

}  // namespace lockstep
