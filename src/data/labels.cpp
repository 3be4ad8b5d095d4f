#include "data/labels.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>
#include <set>

#include "lockstep/core/log.h"
#include "lockstep/core/units.h"

namespace lockstep {
namespace {

using messages::ImageIndex;

/// The label of each name, and of its lower case unless that is a name too.
class LabelsByName {
 public:
  explicit LabelsByName(const std::vector<std::string>& names) {
    for (std::size_t label = 0; label < names.size(); ++label) labels_.emplace(names[label], label);
    for (std::size_t label = 0; label < names.size(); ++label) labels_.emplace(in_lower_case(names[label]), label);
  }

  std::optional<std::int32_t> find(const std::string& name) const {
    auto found = labels_.find(name);
    if (found == labels_.end()) found = labels_.find(in_lower_case(name));
    return found != labels_.end() ? std::optional(found->second) : std::nullopt;
  }

 private:
  std::map<std::string, std::int32_t> labels_;
};

/// A folder's class gets the label that its name has in `names`.
void label_by_name(ImageIndex& index, const std::vector<std::string>& names, const Path& folder) {
  const LabelsByName known(names);
  for (std::int32_t& label : *index.mutable_label()) {
    const auto found = known.find(index.class_names(label));
    if (!found) {
      refuse("{} has the class \"{}\", which is not among the model's {}, such as \"{}\"; rename or remove that folder",
             folder.string(), index.class_names(label), names.size(), names.front());
    }
    label = *found;
  }
}

void settle_folders(const ImageFilesConfig& config, ImageIndex& train, ImageIndex* eval, Data& data) {
  data.class_names.assign(train.class_names().begin(), train.class_names().end());
  // A model that knows its classes decides their labels. But ImageNet's models call them by words, and its folders by
  // numbers: where as many classes have no name in common, their order is taken to be the same.
  const LabelsByName known(config.class_names);
  const bool renamed =
      config.class_names.size() == data.class_names.size() &&
      std::ranges::none_of(data.class_names, [&](const std::string& name) { return known.find(name).has_value(); });
  if (renamed) {
    log::warn(R"(no folder has the name of one of the model's classes, so they are taken in order: "{}" as "{}")",
              data.class_names.front(), config.class_names.front());
  }
  if (!config.class_names.empty() && !renamed) data.class_names = config.class_names;
  if (data.class_names.size() < 2) {
    refuse("data.train: {} has the one class \"{}\"; name the folder that has a subfolder for each class",
           config.train.front().string(), data.class_names.front());
  }
  label_by_name(train, data.class_names, config.train.front());
  if (eval != nullptr) label_by_name(*eval, data.class_names, config.eval.front());
  data.classes = std::ssize(data.class_names);
}

void settle_shards(const ImageFilesConfig& config, ImageIndex& train, ImageIndex* eval, Data& data) {
  int64_t first = 0;
  if (config.format == ImageFilesConfig::Format::kTfRecord) {
    // ImageNet's records keep 0 for a background class that has no image.
    const bool has_zero =
        std::ranges::min(train.label()) == 0 || (eval != nullptr && std::ranges::min(eval->label()) == 0);
    first = config.first_label.value_or(has_zero ? 0 : 1);
    if (has_zero && first == 1) refuse("data.first_label is 1, but the records have the label 0; set it to 0");
    data.completions.push_back({"data.first_label", std::to_string(first)});
  }
  data.classes = 2;
  for (ImageIndex* index : {&train, eval}) {
    if (index == nullptr) continue;
    for (std::int32_t& label : *index->mutable_label()) label -= static_cast<std::int32_t>(first);
    data.classes = std::max<int64_t>(data.classes, std::ranges::max(index->label()) + 1);
  }
  if (train.class_names_size() == first + data.classes) {
    data.class_names.assign(train.class_names().begin() + first, train.class_names().end());
  }
  if (std::ranges::count(data.class_names, "") > 0) data.class_names.clear();

  const auto [ours, theirs] = std::ranges::mismatch(config.class_names, data.class_names);
  if (ours != config.class_names.end() && std::multiset(config.class_names.begin(), config.class_names.end()) ==
                                              std::multiset(data.class_names.begin(), data.class_names.end())) {
    refuse(R"(the records have the model's classes in another order, with "{}" for its "{}"; number them as it does)",
           *theirs, *ours);
  }
}

}  // namespace

void settle_labels(const ImageFilesConfig& config, ImageIndex& train, ImageIndex* eval, Data& data) {
  (config.format == ImageFilesConfig::Format::kFolder ? settle_folders : settle_shards)(config, train, eval, data);
}

std::vector<bool> hold_out(const ImageIndex& index, double fraction) {
  std::vector<bool> held(index.label_size());
  if (fraction == 0) return held;
  std::vector<int> order(held.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, [&](int image) { return std::tuple(index.label(image), index.identity(image), image); });
  for (auto first = order.begin(); first != order.end();) {
    const auto end =
        std::find_if(first, order.end(), [&](int image) { return index.label(image) != index.label(*first); });
    const int64_t share = std::max<int64_t>(1, std::llround(fraction * static_cast<double>(end - first)));
    std::for_each_n(first, std::min(share, end - first - 1), [&](int image) { held[image] = true; });
    first = end;
  }
  return held;
}

}  // namespace lockstep
