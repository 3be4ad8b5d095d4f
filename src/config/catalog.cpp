#include "config/catalog.h"

#include <algorithm>
#include <regex>
#include <sstream>

#include "config/definitions.h"
#include "lockstep/core/error.h"

namespace lockstep {
namespace {

/// Together they have every type and every optional section. A value that limits another is as large as it may be.
std::vector<Json> probes() {
  std::vector<Json> all;
  const auto add = [&](const char* model, const std::string& data, const std::vector<Setting>& more = {}) {
    Json& probe = all.emplace_back(Json{{"model", Json::parse(model)}, {"data", Json::parse(data)}});
    probe["train"]["steps"] = 1;
    for (const Setting& setting : more) apply(setting, probe);
  };
  const auto source = [](const char* type, const char* key) { return Json{{"type", type}, {key, "."}}.dump(); };
  const char* resnet = R"({"type": "resnet"})";
  const char* fake = R"({"type": "fake"})";
  add(resnet, fake, {{"continual.tasks", "1"}, {"checkpoint.best", "{}"}});
  for (const char* type : {"idx", "cifar"}) add(resnet, source(type, "path"));
  for (const char* type : {"image_folder", "tar", "tfrecord"}) add(resnet, source(type, "train"));
  add(R"({"type": "vit", "prompts": {"pool": 4096}})", fake);
  add(R"({"type": "gpt"})", source("text", "train"));
  add(R"({"type": "llama", "rope_scaling": {}})", source("tokens", "train"), {{"data.tokenizer", "bytes"}});
  add(R"({"type": "reformer", "width": 1048576})", fake);
  add(R"({"type": "seq2seq"})", source("parallel_text", "train"));
  const char* sides = R"({"source": ".", "target": "."})";
  add(R"({"type": "seq2seq"})", R"({"type": "parallel_text"})", {{"data.train", sides}, {"data.eval", sides}});
  add(R"({"type": "graph_transformer"})", R"({"type": "bfs", "max_nodes": 1024})");
  for (const char* type : {"adam", "adafactor"}) add(resnet, fake, {{"optimizer.type", type}});
  for (const char* type : {"constant", "linear", "rsqrt", "step", "warmup_stable_decay"}) {
    add(resnet, fake, {{"schedule.type", type}});
  }
  return all;
}

/// Lines of "key | default | meaning". The default is left out where the parser can tell it.
std::vector<KeyEntry> read_meanings() {
  std::istringstream lines(
#include <meanings.txt.inc>
  );
  const std::regex row(R"(([a-z_0-9.]+) \| ?([^|]*?) \| (.+))");
  std::vector<KeyEntry> entries;
  std::smatch cells;
  for (std::string line; std::getline(lines, line);) {
    if (std::regex_match(line, cells, row)) entries.push_back({cells[1], {}, {}, cells[2], cells[3]});
  }
  return entries;
}

template <class T>
void add_once(std::vector<T>& list, const T& item) {
  if (std::find(list.begin(), list.end(), item) == list.end()) list.push_back(item);
}

std::string shown_default(const Json& use) {
  if (use.contains("required")) return "required";
  const Json fallback = use.value("default", Json());
  if (fallback.empty()) return "none";
  if (fallback.is_number_float()) return fmt::format("{}", fallback.get<double>());
  if (fallback.is_number()) return fallback.dump();
  return fmt::format("`{}`", fallback.is_string() ? fallback.get<std::string>() : fallback.dump());
}

/// Leaves the types out where a key has all of its section's.
void simplify_types(std::vector<KeyEntry>& entries) {
  std::map<std::string, std::size_t> type_counts;
  for (const KeyEntry& entry : entries) {
    if (entry.last_part() != "type") continue;
    type_counts[entry.parent()] = entry.types.size();
    if (entry.types.size() != entry.forms.front()["enum"].size()) fail("a {} has no probe", entry.key);
  }
  for (KeyEntry& entry : entries) {
    if (entry.types.size() == type_counts[entry.key.substr(0, entry.key.find('.'))]) entry.types.clear();
  }
}

}  // namespace

std::string KeyEntry::plain_meaning() const {
  static const std::regex markup(R"(\[([^\]]+)\]\([^)]+\)|`)");
  return std::regex_replace(meaning, markup, "$1");
}

std::vector<KeyEntry> catalog_of_keys() {
  std::vector<KeyEntry> entries = read_meanings();
  std::map<std::string, std::vector<std::string>> defaults;
  for (const Json& probe : probes()) {
    Json uses = Json::object();
    Section root(probe, "", {.uses = &uses});
    read_definitions(root, {});
    for (const auto& use : uses.items()) {
      const std::string& key = use.key();
      const auto entry = std::ranges::find(entries, key, &KeyEntry::key);
      if (entry == entries.end()) fail("{} has no line in meanings.txt", key);
      for (const Json& form : use.value()["forms"]) add_once(entry->forms, form);
      add_once(defaults[key], shown_default(use.value()));
      const Json& section = root.resolved()[key.substr(0, key.find('.'))];
      if (section.contains("type")) add_once(entry->types, section["type"].get<std::string>());
    }
  }
  for (KeyEntry& entry : entries) {
    if (entry.forms.empty()) fail("{} is in meanings.txt, and no probe reads it", entry.key);
    if (!entry.fallback.empty()) continue;
    if (defaults[entry.key].size() > 1) fail("the default of {} varies, so meanings.txt must tell it", entry.key);
    entry.fallback = defaults[entry.key].front();
  }
  simplify_types(entries);
  return entries;
}

}  // namespace lockstep
