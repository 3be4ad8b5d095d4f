#include "lockstep/keys/document.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <fstream>
#include <set>
#include <sstream>
#include <tuple>

#include "keys/syntax.h"
#include "lockstep/core/error.h"
#include "lockstep/core/units.h"

namespace lockstep {
namespace {

constexpr int64_t kMaxFileBytes = 16 * kMebibyte;
constexpr int kMaxDepth = 16;
constexpr int kMaxKeysAndObjects = 2000;
constexpr int kMaxValues = 200'000;  // Enough for the class names of any data set.
constexpr std::size_t kMaxKeyBytes = 1000;

/// Keys that say the same thing in two ways. Setting one on the command line replaces the other.
constexpr std::array<std::array<std::string_view, 2>, 6> kAlternatives{{
    {"train.steps", "train.tokens"},
    {"train.epochs", "train.tokens"},
    {"train.eval_every", "train.eval_every_epochs"},
    {"train.steps", "train.epochs"},
    {"schedule.warmup_steps", "schedule.warmup_epochs"},
    {"data.eval", "data.eval_fraction"},
}};

std::string shorten(const std::string& text, std::size_t limit) {
  return text.size() > limit ? text.substr(0, limit) + "..." : text;
}

/// A parser callback that refuses repeated keys and oversized documents, and records where each key is.
class StructureCheck {
 public:
  StructureCheck(std::istream& source, Places& places) : source_(&source), places_(&places) {}

  bool operator()(int depth, Json::parse_event_t event, const Json& parsed) {
    using Event = Json::parse_event_t;
    if (depth > kMaxDepth) refuse("it is nested more than {} deep", kMaxDepth);
    if ((event == Event::key || event == Event::object_start) && ++count_ > kMaxKeysAndObjects) {
      refuse("it has more than {} keys and objects", kMaxKeysAndObjects);
    }
    if ((event == Event::value || event == Event::array_start) && ++values_ > kMaxValues) {
      refuse("it has more than {} values", kMaxValues);
    }
    if (event == Event::object_start) {
      seen_.emplace_back();
      path_.emplace_back();
    } else if (event == Event::object_end) {
      seen_.pop_back();
      path_.pop_back();
    } else if (event == Event::key) {
      path_.back() = parsed.get<std::string>();
      if (path_.back().size() > kMaxKeyBytes) refuse("a key is longer than {} bytes", kMaxKeyBytes);
      const std::string key = fmt::format("{}", fmt::join(path_, "."));
      const std::size_t value = places_->text.find_first_not_of(": \t\r\n", source_->tellg());
      if (!seen_.back().insert(path_.back()).second) {
        refuse("{}: {} is given twice; remove one", place_in(places_->text, value), shorten(key, 100));
      }
      places_->offsets[key] = value;
    }
    return true;
  }

 private:
  std::istream* source_;
  Places* places_;
  std::vector<std::set<std::string>> seen_;  // The keys seen so far in each open object.
  std::vector<std::string> path_;
  int count_ = 0;
  int values_ = 0;
};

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

Json parse_document(const std::string& text, Places* places) {
  std::istringstream source(text);
  Places unwanted;
  Places& found = places != nullptr ? *places : unwanted;
  found.text = text;
  try {
    return Json::parse(source, StructureCheck(source, found), /*allow_exceptions=*/true, /*ignore_comments=*/true);
  } catch (const Json::parse_error& error) {
    refuse("{}", explain_syntax_error(text, error.byte - 1, error.what()));
  } catch (const Json::out_of_range&) {
    refuse("{}: the number before this overflows; choose a smaller one", place_in(text, source.tellg()));
  }
}

Setting parse_setting(const std::string& assignment) {
  const std::size_t equals = assignment.find('=');
  if (equals == 0 || equals == std::string::npos) {
    refuse("--set takes KEY=VALUE, such as train.steps=100, got \"{}\"", assignment);
  }
  const std::string key = assignment.substr(0, equals);
  const std::string text = assignment.substr(equals + 1);
  return {key, Json::accept(text) ? at_place(key, [&] { return parse_document(text); }) : Json(text)};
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
  const Json& value = setting.value;
  try {
    std::ignore = value.dump();
  } catch (const Json::type_error&) {
    refuse("{} is not valid UTF-8: {}", setting.key, quote(value));
  }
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
