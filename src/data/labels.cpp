#include "data/labels.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>
#include <set>
#include <sstream>

#include "lockstep/text/folding.h"

namespace lockstep {
namespace {

using messages::ImageIndex;

/// Finds a label by its class name, or else by a name that differs only in case or in how a letter is encoded.
class LabelsByName {
 public:
  explicit LabelsByName(const std::vector<std::string>& names) {
    for (std::size_t label = 0; label < names.size(); ++label) labels_.emplace(names[label], label);
    for (std::size_t label = 0; label < names.size(); ++label) labels_.emplace(folded(names[label]), label);
  }

  std::optional<std::int32_t> find(const std::string& name) const {
    auto found = labels_.find(name);
    if (found == labels_.end()) found = labels_.find(folded(name));
    return found != labels_.end() ? std::optional(found->second) : std::nullopt;
  }

 private:
  std::map<std::string, std::int32_t> labels_;
};

/// WordNet's ids for ImageNet's classes, a line each, in the order of their labels.
constexpr const char* kImageNetSynsets =
#include <imagenet_synsets.txt.inc>
    ;

std::optional<std::int32_t> number_in(const std::string& name) {
  constexpr std::size_t kMostDigits = 7;
  if (name.empty() || name.size() > kMostDigits || name.find_first_not_of("0123456789") != std::string::npos) return {};
  return std::stoi(name);
}

bool is_number(const std::string& name) { return number_in(name).has_value(); }

using FindLabel = std::function<std::optional<std::int32_t>(const std::string& folder)>;

/// Maps ImageNet's folders, which are named by synset, to labels. Models name the classes in words that vary between
/// them, so ImageNet is recognized by the number of classes and the first and last names.
FindLabel labels_by_synset(const std::vector<std::string>& names) {
  std::vector<std::string> synsets;
  std::istringstream lines(kImageNetSynsets);
  for (std::string line; std::getline(lines, line);) synsets.push_back(line);
  const bool is_imagenet =
      names.size() == synsets.size() && names.front().starts_with("tench") && names.back().starts_with("toilet");
  return std::bind_front(&LabelsByName::find, LabelsByName(is_imagenet ? synsets : std::vector<std::string>{}));
}

/// The first way to label the folders that suits all of them: by name, by synset or by number.
FindLabel choose_labelling(const ImageIndex& index, const std::vector<std::string>& names) {
  FindLabel by_name = std::bind_front(&LabelsByName::find, LabelsByName(names));
  // If the class names are numbers themselves, folder 7 is the class named 7 or 07, not the class with label 7.
  const bool named_by_numbers = std::ranges::all_of(names, is_number);
  std::map<std::int32_t, std::int32_t> labels;
  for (std::int32_t label = 0; label < std::ssize(names); ++label) {
    labels.emplace(named_by_numbers ? number_in(names[label]).value() : label, label);
  }
  const FindLabel by_number = [labels](const std::string& folder) -> std::optional<std::int32_t> {
    const auto found = labels.find(number_in(folder).value_or(-1));
    return found != labels.end() ? std::optional(found->second) : std::nullopt;
  };
  for (const FindLabel& find : {by_name, labels_by_synset(names), by_number}) {
    if (std::ranges::all_of(index.class_names(), [&](const std::string& name) { return find(name).has_value(); }))
      return find;
  }
  return by_name;
}

void label_folders(ImageIndex& index, const std::vector<std::string>& names, const Path& folder) {
  const FindLabel find = choose_labelling(index, names);
  const auto relabel = [&](std::int32_t& label) {
    if (label == kNoLabel) return;
    const auto found = find(index.class_names(label));
    if (!found && index.has_named_labels()) {
      refuse(
          R"({} has the label "{:.60}", which is not among the model's {}, such as "{}"; correct it, or state model.class_names)",
          folder.string(), index.class_names(label), names.size(), names.front());
    }
    if (!found) {
      refuse(
          R"({} has the class "{}", which is not among the model's {}, such as "{}"; rename or remove that folder, or list )"
          "the folders' names in the model's order in model.class_names",
          folder.string(), index.class_names(label), names.size(), names.front());
    }
    label = *found;
  };
  std::ranges::for_each(*index.mutable_label(), relabel);
  std::ranges::for_each(*index.mutable_labels(), relabel);
}

/// Returns the class names in label order. A folder named by a number gets that label, unless the numbers are so large
/// (years, say) that most outputs would be unused. Such numbers only give the order.
std::vector<std::string> classes_of_folders(const ImageIndex& index, std::optional<int64_t> classes) {
  constexpr int64_t kUsualMostClasses = 1001;
  std::vector<std::string> names(index.class_names().begin(), index.class_names().end());
  if (index.has_class_order() || (names.size() < 2 && !classes)) return names;
  std::ranges::sort(names);
  if (names.empty() || !std::ranges::all_of(names, is_number)) return names;
  std::ranges::stable_sort(names, {}, number_in);
  if (const auto twin = std::ranges::adjacent_find(names, {}, number_in); twin != names.end()) {
    refuse(R"(data.train has the folders "{}" and "{}", which are the same number; merge them)", twin[0], twin[1]);
  }
  const int64_t needed = number_in(names.back()).value() + 1;
  if (needed > classes.value_or(std::max(kUsualMostClasses, 2 * std::ssize(names)))) return names;
  std::vector<std::string> by_number(classes.value_or(needed));
  for (std::size_t label = 0; label < by_number.size(); ++label) by_number[label] = std::to_string(label);
  for (const std::string& name : names) by_number[number_in(name).value()] = name;
  return by_number;
}

void settle_folders(const ImageFilesConfig& config, ImageIndex& train, ImageIndex* eval, Data& data) {
  // A model that knows its classes decides their labels.
  data.images.class_names = config.class_names.empty() ? classes_of_folders(train, config.classes) : config.class_names;
  if (data.images.class_names.size() < 2 && train.has_named_labels())
    refuse("data.train: {} has fewer than two labels; check data.label", config.train.front().string());
  if (data.images.class_names.size() < 2) {
    refuse("data.train: {} has the one class \"{}\"; name the folder that has a subfolder for each class",
           config.train.front().string(), data.images.class_names.front());
  }
  label_folders(train, data.images.class_names, config.train.front());
  if (eval != nullptr) label_folders(*eval, data.images.class_names, config.eval.front());
  data.classes = std::ssize(data.images.class_names);
  data.images.classes_are_folders = true;
}

void settle_shards(const ImageFilesConfig& config, ImageIndex& train, ImageIndex* eval, Data& data) {
  int64_t first = 0;
  if (config.format == ImageFilesConfig::Format::kTfRecord) {
    // ImageNet's records keep 0 for a background class that has no image.
    const bool has_zero =
        std::ranges::min(train.label()) == 0 || (eval != nullptr && std::ranges::min(eval->label()) == 0);
    first = config.first_label.value_or(has_zero || train.counts_from_zero() ? 0 : 1);
    if (has_zero && first == 1) refuse("data.first_label is 1, but the records have the label 0; set it to 0");
    data.completions.push_back({"data.first_label", first});
  }
  data.classes = 2;
  for (ImageIndex* index : {&train, eval}) {
    if (index == nullptr) continue;
    for (std::int32_t& label : *index->mutable_label()) label -= static_cast<std::int32_t>(first);
    data.classes = std::max<int64_t>(data.classes, std::ranges::max(index->label()) + 1);
  }
  if (train.class_names_size() == first + data.classes) {
    data.images.class_names.assign(train.class_names().begin() + first, train.class_names().end());
  }
  if (std::ranges::count(data.images.class_names, "") > 0) data.images.class_names.clear();

  const auto [ours, theirs] = std::ranges::mismatch(config.class_names, data.images.class_names);
  if (ours != config.class_names.end() &&
      std::multiset(config.class_names.begin(), config.class_names.end()) ==
          std::multiset(data.images.class_names.begin(), data.images.class_names.end())) {
    refuse(R"(the records have the model's classes in another order, with "{}" for its "{}"; number them as it does)",
           *theirs, *ours);
  }
}

}  // namespace

void settle_labels(const ImageFilesConfig& config, ImageIndex& train, ImageIndex* eval, Data& data) {
  if (eval != nullptr && eval->has_named_labels() != train.has_named_labels())
    refuse("of data.train and data.eval, one has its labels in .cls and the other in .json; give both the same kind");
  data.images.is_multi_label = config.multi_label || !train.labels_end().empty();
  if (eval != nullptr && !eval->labels_end().empty() && !data.images.is_multi_label)
    refuse(
        "data.eval has images with several labels or none, and data.train has not; check them, or set "
        "model.multi_label");
  (config.format == ImageFilesConfig::Format::kFolder || train.has_named_labels() ? settle_folders : settle_shards)(
      config, train, eval, data);
}

std::vector<bool> hold_out(const ImageIndex& index, double fraction) {
  std::vector<bool> held(index.label_size());
  if (fraction == 0) return held;
  std::vector<int> order(held.size());
  std::iota(order.begin(), order.end(), 0);
  std::erase_if(order, [&](std::uint32_t image) { return std::ranges::binary_search(index.copy(), image); });
  std::ranges::sort(order, {}, [&](int image) { return std::tuple(index.label(image), index.identity(image), image); });
  for (auto first = order.begin(); first != order.end();) {
    const auto end =
        std::find_if(first, order.end(), [&](int image) { return index.label(image) != index.label(*first); });
    const int64_t share = std::max<int64_t>(1, std::llround(fraction * static_cast<double>(end - first)));
    std::for_each_n(first, std::min(share, end - first - 1), [&](int image) { held[image] = true; });
    first = end;
  }
  for (int copy = 0; copy < index.copy_size(); ++copy) held[index.copy(copy)] = held[index.original(copy)];
  return held;
}

}  // namespace lockstep
