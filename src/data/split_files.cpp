#include "data/split_files.h"

#include <algorithm>
#include <cctype>

#include "lockstep/core/error.h"
#include "lockstep/keys/paths.h"

namespace lockstep {
namespace {

Json any_object(const char* title) { return {{"title", title}, {"type", "object"}}; }

/// Reads the forms of `train` and `eval`, and gives their resolved JSON.
class GroupReader {
 public:
  GroupReader(Keys& keys, const FileForms& forms) : keys_(keys), forms_(forms) {}

  Json read_train(const Json& value, std::vector<FileGroup>& groups) const {
    if (value.is_null()) return value;
    const bool has_objects = value.is_array() && std::ranges::any_of(value, &Json::is_object);
    if (value.is_object() || (!has_objects && !forms_.keeps_entries)) return read_entry(value, groups.emplace_back());
    if (value.is_array() && value.empty()) refuse("{} must be at least one path, got []", keys_.placed_name("train"));
    Json resolved = Json::array();
    for (const Json& entry : value.is_array() ? value : Json::array({value})) {
      const Json files = read_entry(entry, groups.emplace_back());
      resolved.push_back(files.is_array() && files.size() == 1 ? files.front() : files);
      if (groups.back().weight.has_value() == groups.front().weight.has_value()) continue;
      refuse(R"({} has entries with and without a weight; write each as {{"path": ..., "weight": ...}})",
             keys_.placed_name("train"));
    }
    return resolved;
  }

  Json read_eval(const Json& value, std::vector<FileGroup>& groups) const {
    if (value.is_null()) return value;
    if (!value.is_object() || is_pair(value) || value.contains("choices"))
      return read_set("eval", value, groups.emplace_back());
    if (value.empty()) refuse("{} names no set; remove it", keys_.placed_name("eval"));
    Json resolved;
    for (const auto& item : value.items()) {
      const std::string& name = item.key();
      const auto is_plain = [](unsigned char letter) {
        return std::isalnum(letter) != 0 || letter == '_' || letter == '-' || letter >= 128;
      };
      if (name.empty() || name.size() > 100 || !std::ranges::all_of(name, is_plain)) {
        refuse("{} has a set called {}; name it with up to 100 letters, digits, _ and -", keys_.placed_name("eval"),
               quote(name));
      }
      resolved[name] = read_set("eval." + name, item.value(), groups.emplace_back(FileGroup{.name = name}));
    }
    return resolved;
  }

 private:
  bool is_pair(const Json& value) const {
    return forms_.has_pairs && (value.contains("source") || value.contains("target"));
  }

  /// Reads the keys `source` and `target`, or else `path_key`.
  void read_files(Keys& inner, const Json& value, const char* path_key, FileGroup& group) const {
    if (!is_pair(value)) {
      inner.require(path_key, "a file, a folder, a pattern or a list of them");
      group.paths = inner.paths({path_key, ""});
      return;
    }
    inner.require("source", "a file with a sentence on each line");
    inner.require("target", "a file with their translations");
    group.paths = inner.paths({"source", ""});
    group.targets = inner.paths({"target", ""});
    if (group.paths.size() == group.targets.size()) return;
    refuse("{} and {} must name as many files as each other, got {} and {}", inner.name("source"), inner.name("target"),
           group.paths.size(), group.targets.size());
  }

  Json read_entry(const Json& value, FileGroup& group) const {
    if (!value.is_object()) return group.paths = keys_.paths_within("train", value);
    Json resolved = keys_.object_within("train", value, [&](Keys& inner) {
      read_files(inner, value, "path", group);
      group.weight = inner.optional_real({"weight", ""}, kPositive);
    });
    if (!group.weight) resolved.erase("weight");
    return resolved;
  }

  Json read_set(const std::string& place, const Json& value, FileGroup& group) const {
    if (!value.is_object()) return group.paths = keys_.paths_within(place, value);
    group.holds_questions = value.contains("choices");
    if (group.holds_questions && !forms_.has_questions) {
      refuse(R"({}.choices is for a language model, with data.type "text" or "tokens")", keys_.name(place));
    }
    return keys_.object_within(place, value, [&](Keys& inner) {
      read_files(inner, value, group.holds_questions ? "choices" : "path", group);
    });
  }

  Keys& keys_;
  const FileForms& forms_;
};

std::vector<Path> expand_patterns(const std::vector<Path>& paths) {
  std::vector<Path> files;
  for (const Path& path : paths) std::ranges::move(files_matching(path), std::back_inserter(files));
  return files;
}

}  // namespace

std::string FileGroup::describe() const {
  return paths.front().string() + (paths.size() > 1 ? " to " + paths.back().filename().string() : "");
}

std::vector<Path> paths_of(const std::vector<FileGroup>& groups) {
  std::vector<Path> paths;
  for (const FileGroup& group : groups) paths.insert(paths.end(), group.paths.begin(), group.paths.end());
  return paths;
}

SplitFiles::SplitFiles(Keys& keys, const FileForms& forms) {
  const GroupReader reader(keys, forms);
  const Json entries{{"title", "list of paths, lists and objects"}, {"type", "array"}};
  keys.require("train", forms.what_to_name);
  keys.structured(
      Key("train",
          "The training data: files, folders or patterns. For text, each entry of the list is [a "
          "source](language-models.md#evaluation). Entries of the form `{\"path\": ..., \"weight\": 0.7}` make "
          "[a mix](data.md#mixes). Pairs may be `{\"source\": ..., \"target\": ...}`")
          .locating_data(),
      {form::path(), entries, any_object("object")},
      [&](const Json& value) { return reader.read_train(value, train); });
  keys.structured(
      Key("eval",
          "The evaluation data: files, folders or patterns, or [an object of named sets](evaluation.md#named-sets)")
          .locating_data(),
      {form::path(), form::list(form::path()), any_object("object"), form::null()},
      [&](const Json& value) { return reader.read_eval(value, eval); });
}

SplitFiles SplitFiles::with_patterns_expanded() const {
  SplitFiles files = *this;
  for (std::vector<FileGroup>* groups : {&files.train, &files.eval}) {
    for (FileGroup& group : *groups) {
      group.paths = expand_patterns(group.paths);
      group.targets = expand_patterns(group.targets);
      if (group.targets.empty() || group.targets.size() == group.paths.size()) continue;
      refuse("`data` names {} sources and {} targets; they must be as many", group.paths.size(), group.targets.size());
    }
  }
  return files;
}

}  // namespace lockstep
