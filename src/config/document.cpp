#include "config/document.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <fstream>
#include <set>

#include "lockstep/core/error.h"
#include "lockstep/core/units.h"

namespace lockstep {
namespace {

constexpr int64_t kMaxFileBytes = 16 * kMebibyte;
constexpr int kMaxDepth = 16;
constexpr int kMaxKeysAndObjects = 2000;

/// Keys that say the same thing in two ways. Setting one on the command line replaces the other.
constexpr std::array<std::array<std::string_view, 2>, 3> kAlternatives{{
    {"train.steps", "train.epochs"},
    {"schedule.warmup_steps", "schedule.warmup_epochs"},
    {"data.eval", "data.eval_fraction"},
}};

/// Watches the parser for what it would otherwise accept in silence.
class StructureCheck {
 public:
  bool operator()(int depth, Json::parse_event_t event, const Json& parsed) {
    using Event = Json::parse_event_t;
    if (depth > kMaxDepth) refuse("it is nested more than {} deep", kMaxDepth);
    if ((event == Event::key || event == Event::object_start) && ++count_ > kMaxKeysAndObjects) {
      refuse("it has more than {} keys and objects", kMaxKeysAndObjects);
    }
    if (event == Event::object_start) {
      seen_.emplace_back();
      path_.emplace_back();
    } else if (event == Event::object_end) {
      seen_.pop_back();
      path_.pop_back();
    } else if (event == Event::key) {
      path_.back() = parsed.get<std::string>();
      if (!seen_.back().insert(path_.back()).second) refuse("{} is given twice; remove one", fmt::join(path_, "."));
    }
    return true;
  }

 private:
  std::vector<std::set<std::string>> seen_;  // For each open object.
  std::vector<std::string> path_;
  int count_ = 0;
};

std::string shorten(const std::string& text, std::size_t limit) {
  return text.size() > limit ? text.substr(0, limit) + "..." : text;
}

}  // namespace

std::string read_config_file(const Path& file) {
  std::ifstream stream(file, std::ios::binary);
  std::string text;
  std::array<char, 65536> piece{};
  while (stream && std::ssize(text) <= kMaxFileBytes) {
    stream.read(piece.data(), piece.size());
    text.append(piece.data(), stream.gcount());
  }
  if (std::ssize(text) > kMaxFileBytes) {
    refuse("{} is larger than {}, which is too large for a config", file.string(), format_bytes(kMaxFileBytes));
  }
  if (!stream.eof()) refuse("cannot read the config {}: {}; check the path", file.string(), std::strerror(errno));
  return text;
}

Json parse_document(const std::string& text) {
  try {
    return Json::parse(text, StructureCheck{}, /*allow_exceptions=*/true, /*ignore_comments=*/true);
  } catch (const Json::exception& error) {
    const std::string message = error.what();  // "[json.exception.parse_error.101] parse error at line 3, ..."
    refuse("{}. A config is JSON in UTF-8, with straight double quotes and no comma before a closing bracket",
           shorten(message.substr(message.find(' ') + 1), 240));
  }
}

Setting parse_setting(const std::string& assignment) {
  const std::size_t equals = assignment.find('=');
  if (equals == 0 || equals == std::string::npos) {
    refuse("--set takes KEY=VALUE, such as train.steps=100, got \"{}\"", assignment);
  }
  return {assignment.substr(0, equals), assignment.substr(equals + 1)};
}

Setting text_setting(const std::string& key, const std::string& text) {
  try {
    return {key, Json(text).dump()};
  } catch (const Json::type_error&) {
    refuse("{} must be valid UTF-8, got {}", key, quote(text));
  }
}

Setting texts_setting(const std::string& key, const std::vector<std::string>& texts) {
  std::vector<std::string> quoted;
  quoted.reserve(texts.size());
  for (const std::string& text : texts) quoted.push_back(text_setting(key, text).value);
  return {key, fmt::format("[{}]", fmt::join(quoted, ","))};
}

void apply(const Setting& setting, Json& document) {
  if (std::ranges::count(setting.key, '.') >= kMaxDepth) refuse("{} is not a setting", shorten(setting.key, 60));
  Json* parent = &document;
  std::size_t start = 0;
  for (std::size_t dot = 0; (dot = setting.key.find('.', start)) != std::string::npos; start = dot + 1) {
    parent = &(*parent)[setting.key.substr(start, dot - start)];
    if (!parent->is_object() && !parent->is_null()) {
      refuse("{} cannot be set, because {} is not a section", setting.key, setting.key.substr(0, dot));
    }
  }
  const Json value = Json::accept(setting.value) ? at_place(setting.key, [&] { return parse_document(setting.value); })
                                                 : Json(setting.value);
  (*parent)[setting.key.substr(start)] = value;
  for (const auto& [one, other] : kAlternatives) {
    if (setting.key == one && !value.is_null()) parent->erase(std::string(other.substr(start)));
    if (setting.key == other && !value.is_null()) parent->erase(std::string(one.substr(start)));
  }
}

std::string quote(const Json& value) {
  return shorten(value.dump(-1, ' ', false, Json::error_handler_t::replace), 100);
}

}  // namespace lockstep
