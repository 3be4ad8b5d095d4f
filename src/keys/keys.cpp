#include "lockstep/keys/keys.h"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <strings.h>

#include <algorithm>
#include <cmath>
#include <numeric>

#include "keys/syntax.h"
#include "lockstep/core/error.h"
#include "lockstep/keys/paths.h"

namespace lockstep {
namespace {

std::size_t edit_distance(const std::string& a, const std::string& b) {
  std::vector<std::size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const unsigned char letter : a) {
    std::size_t diagonal = row[0]++;
    for (std::size_t column = 1; column <= b.size(); ++column) {
      const bool same = std::tolower(letter) == std::tolower(static_cast<unsigned char>(b[column - 1]));
      diagonal =
          std::exchange(row[column], std::min({row[column] + 1, row[column - 1] + 1, diagonal + (same ? 0 : 1)}));
    }
  }
  return row.back();
}

std::vector<std::string> keys_of(const Json& object) {
  std::vector<std::string> keys;
  for (const auto& item : object.items()) keys.push_back(item.key());
  return keys;
}

/// The candidate nearest to `word` in spelling, if it is near enough for the difference to be a typo.
std::optional<std::string> lookalike(const std::string& word, const std::vector<std::string>& candidates) {
  const auto distance = [&](const std::string& candidate) { return edit_distance(word, candidate); };
  const auto nearest = std::ranges::min_element(candidates, {}, distance);
  if (nearest == candidates.end() || distance(*nearest) > std::min<std::size_t>(2, word.size() / 2)) return {};
  return *nearest;
}

std::string one_of(const std::vector<std::string>& names) {
  return fmt::format("{}\"{}\"", names.size() > 1 ? "one of " : "", fmt::join(names, "\", \""));
}

Json as_list(const Json& value) { return value.is_array() ? value : Json::array({value}); }

}  // namespace

Keys::Keys(const Json& object, std::string prefix, const Reading& reading, Effect effect)
    : object_(object), prefix_(std::move(prefix)), reading_(reading), effect_(effect) {}

void Keys::for_each_variant(const Key& key, const std::function<void(Keys&)>& read) {
  accept(key, {form::list(form::object()), form::null()});
  const Effect effect = key.effect.value_or(effect_);
  if (is_for_catalog()) {
    Keys inner(Json::object(), name(key.name) + ".", reading_, effect);
    read(inner);
  }
  const Json list = has(key.name) ? object_[key.name] : Json::array();
  if (!list.is_array() || !std::all_of(list.begin(), list.end(), std::mem_fn(&Json::is_object))) {
    refuse_value(key.name, "a list of objects, [{ }, { }]", list);
  }
  Json all = Json::array();
  for (const Json& object : list) {
    Keys inner(object, fmt::format("{}[{}].", name(key.name), all.size()), reading_, effect);
    read(inner);
    inner.finish();
    Json stated = Json::object();
    for (const std::string& own : keys_of(object)) stated[own] = inner.resolved_[own];
    all.push_back(stated);
  }
  resolved_[key.name] = all;
}

void Keys::inherit(const Json& values) {
  for (const auto& item : values.items()) {
    if (!object_.contains(item.key())) object_[item.key()] = item.value();
  }
}

int64_t Keys::integer(const Key& declared, int64_t fallback, IntegerRange range) {
  const std::string& key = accept(declared, {form::integer(range)}, fallback);
  return record(key, object_.contains(key) ? to_integer(key, object_[key], range) : fallback);
}

std::optional<int64_t> Keys::optional_integer(const Key& declared, IntegerRange range) {
  const std::string& key = accept(declared, {form::integer(range), form::null()});
  if (has(key)) return integer(declared, 0, range);
  resolved_[key] = nullptr;
  return {};
}

std::optional<int64_t> Keys::integer_or_auto(const Key& declared, IntegerRange range) {
  const std::string& key = accept(declared, {form::integer(range), form::words({"auto"})}, "auto");
  if (has(key) && object_[key].is_number()) return integer(declared, 0, range);
  if (!is_word(declared, "auto", /*by_default=*/true)) refuse_value(key, R"(a whole number or "auto")", object_[key]);
  return {};
}

double Keys::real(const Key& declared, double fallback, RealRange range) {
  const std::string& key = accept(declared, {form::real(range)}, fallback);
  return record(key, object_.contains(key) ? to_real(key, object_[key], range) : fallback);
}

std::optional<double> Keys::optional_real(const Key& declared, RealRange range) {
  const std::string& key = accept(declared, {form::real(range), form::null()});
  if (has(key)) return real(declared, 0, range);
  resolved_[key] = nullptr;
  return {};
}

std::vector<double> Keys::reals(const Key& declared, std::vector<double> fallback, RealRange range) {
  const std::string& key = accept(declared, {form::list(form::real(range))}, fallback);
  if (!has(key)) return record(key, std::move(fallback));
  if (!object_[key].is_array()) refuse_value(key, "a list of numbers", object_[key]);
  std::vector<double> values;
  for (const Json& value : object_[key]) values.push_back(to_real(key, value, range));
  return record(key, values);
}

std::vector<int64_t> Keys::integers(const Key& declared, std::vector<int64_t> fallback, IntegerRange range) {
  const std::string& key = accept(declared, {form::list(form::integer(range), fallback.size())}, fallback);
  if (!has(key)) return record(key, std::move(fallback));
  const Json& list = object_[key];
  if (!list.is_array() || list.size() != fallback.size())
    refuse_value(key, fmt::format("a list of {} numbers", fallback.size()), list);
  std::vector<int64_t> values;
  for (const Json& value : list) values.push_back(to_integer(key, value, range));
  return record(key, values);
}

std::vector<int64_t> Keys::image_size(const Key& declared) {
  constexpr IntegerRange kSide{.max = 16384};
  const std::string& key = accept(declared, {form::integer(kSide), form::list(form::integer(kSide), 2), form::null()});
  resolved_[key] = nullptr;
  if (!has(key)) return {};
  const Json& value = object_[key];
  if (!value.is_array()) return std::vector(2, integer(declared, 0, kSide));
  if (value.size() != 2) refuse_value(key, "a number, or a height and a width", value);
  const std::vector size{to_integer(key, value[0], kSide), to_integer(key, value[1], kSide)};
  resolved_[key] = size[0] == size[1] ? Json(size[0]) : Json(size);
  return size;
}

std::vector<std::string> Keys::texts(const Key& declared, const std::vector<std::string>& fallback) {
  const std::string& key = accept(declared, {form::text(), form::list(form::text())}, fallback);
  std::vector<std::string> values;
  for (const Json& value : has(key) ? as_list(object_[key]) : Json(fallback)) {
    if (!value.is_string()) refuse_value(key, "a list of texts in quotes", value);
    values.push_back(value.get<std::string>());
  }
  return record(key, values);
}

bool Keys::flag(const Key& declared, bool fallback) {
  const std::string& key = accept(declared, {form::flag()}, fallback);
  if (!object_.contains(key)) return record(key, fallback);
  if (!object_[key].is_boolean()) refuse_value(key, "true or false", object_[key]);
  return record(key, object_[key].get<bool>());
}

std::optional<bool> Keys::flag_or_auto(const Key& declared) {
  const std::string& key = accept(declared, {form::flag(), form::words({"auto"})}, "auto");
  if (is_word(declared, "auto", /*by_default=*/true)) return {};
  if (!object_[key].is_boolean()) refuse_value(key, R"(true, false or "auto")", object_[key]);
  return flag(declared, false);
}

std::vector<int> Keys::sequence(const Key& declared, const std::vector<std::string>& names,
                                const std::vector<std::string>& fallback) {
  const std::string& key = accept(declared, {form::words(names), form::list(form::words(names))}, fallback);
  const Json given = has(key) ? as_list(object_[key]) : Json(fallback);
  if (given.empty()) refuse_value(key, one_of(names) + ", or a list of them", given);
  std::vector<int> chosen;
  for (const Json& value : given) resolved_[key].push_back(names[chosen.emplace_back(to_choice(key, value, names))]);
  return chosen;
}

int Keys::choice(const Key& declared, const std::vector<std::string>& names, std::optional<int> fallback) {
  const std::string& key = accept(declared, {form::words(names)}, names[fallback.value_or(0)]);
  if (!fallback) require(key, one_of(names));
  const int chosen = object_.contains(key) ? to_choice(key, object_[key], names) : fallback.value_or(0);
  resolved_[key] = names[chosen];
  return chosen;
}

std::vector<bool> Keys::choices(const Key& declared, const std::vector<std::string>& names,
                                const std::vector<std::string>& usual, bool usual_by_default) {
  const std::string& key = declared.name;
  Json given = object_.value(key, Json(usual_by_default));
  if (given.is_boolean() || given.is_null()) given = given == true ? Json(usual) : Json::array();
  std::vector<std::string> allowed = names;
  allowed.emplace_back("none");
  accept(declared, {form::flag(), form::words(allowed), form::list(form::words(names))}, usual_by_default);
  std::vector<bool> chosen(allowed.size());
  for (const Json& value : as_list(given)) chosen[to_choice(key, value, allowed)] = true;
  chosen.pop_back();

  resolved_[key] = Json::array();
  for (std::size_t index = 0; index < names.size(); ++index) {
    if (chosen[index]) resolved_[key].push_back(names[index]);
  }
  return chosen;
}

std::string Keys::text(const Key& declared, const std::string& fallback) {
  const std::string& key = accept(declared, {form::text()}, fallback);
  if (has(key) && !object_[key].is_string()) refuse_value(key, "text in quotes", object_[key]);
  return record(key, has(key) ? object_[key].get<std::string>() : fallback);
}

bool Keys::is_word(const Key& declared, const std::string& word, bool by_default) {
  const std::string& key = accept(declared, {form::words({word})}, word);
  const bool matches = has(key) ? strcasecmp(quote(object_[key]).c_str(), quote(word).c_str()) == 0 : by_default;
  if (matches) record(key, word);
  return matches;
}

std::optional<Path> Keys::path(const Key& declared, const std::optional<Path>& fallback) {
  const std::string& key = accept(declared, {form::path(), form::null()});
  std::optional<Path> result = object_.contains(key) ? std::nullopt : fallback;
  if (has(key)) {
    const std::string text = to_text(key, object_[key]);
    result = reading_.expand_paths ? at_place(name(key), [&] { return expand_path(text); }) : Path(text);
  }
  resolved_[key] = result ? Json(result->string()) : Json();
  return result;
}

std::vector<Path> Keys::paths(const Key& declared) {
  const std::string& key = accept(declared, {form::path(), form::list(form::path()), form::null()});
  resolved_[key] = nullptr;
  if (!has(key)) return {};
  listed_ = 0;
  return record(key, paths_within(key, object_[key]));
}

void Keys::structured(const Key& declared, const std::vector<Json>& forms,
                      const std::function<Json(const Json&)>& read) {
  const std::string& key = accept(declared, forms);
  listed_ = 0;
  resolved_[key] = read(object_.value(key, Json()));
}

Json Keys::object_within(const std::string& place, const Json& value, const std::function<void(Keys&)>& read) const {
  Keys inner(value, name(place) + ".", {.expand_paths = reading_.expand_paths, .places = reading_.places});
  read(inner);
  inner.finish();
  return std::move(inner.resolved_);
}

std::vector<Path> Keys::paths_within(const std::string& place, const Json& value) {
  if (value.is_array() && value.empty()) refuse_value(place, "at least one path", value);
  std::vector<Path> paths;
  for (const Json& entry : as_list(value)) {
    const std::string text = to_text(place, entry);
    std::vector<Path> matches{text};
    if (reading_.expand_paths) matches = at_place(name(place), [&] { return expand_pattern(text); });
    // A pattern with very many matches is stored unexpanded, because every checkpoint carries the resolved config and
    // every rank parses it many times.
    constexpr std::size_t kMostListed = 10'000;
    if (matches.size() > 1 && listed_ + matches.size() > kMostListed) matches = {absolute_pattern(text)};
    listed_ += matches.size();
    paths.insert(paths.end(), matches.begin(), matches.end());
  }
  return paths;
}

void Keys::null_is_zero(const std::string& key) {
  if (reading_.uses != nullptr) (*reading_.uses)[name(key)]["forms"].push_back(form::null());
  if (object_.contains(key) && object_[key].is_null()) object_[key] = 0;
}

void Keys::require(const std::string& key, const std::string& hint) const {
  if (reading_.uses != nullptr) (*reading_.uses)[name(key)]["required"] = true;
  if (has(key) || is_for_catalog()) return;
  const auto similar = lookalike(key, keys_of(object_));
  if (similar && *similar != key) refuse("{} is not a setting; did you mean {}?", placed_name(*similar), key);
  refuse("{} is required: {}", name(key), hint);
}

void Keys::refuse_both(const std::string& one, const std::string& other) const {
  if (has(one) && has(other)) refuse("{} and {} are both given; remove one", name(one), name(other));
}

void Keys::finish() const {
  const std::vector<std::string> known = keys_of(resolved_);
  for (const std::string& key : keys_of(object_)) {
    if (resolved_.contains(key)) continue;
    const std::string shown = placed_name(key.substr(0, 100));
    if (const auto similar = lookalike(key.substr(0, 100), known)) {
      refuse("{} is not a setting; did you mean {}?", shown, *similar);
    }
    const std::string owner = resolved_.contains("type") ? " of type " + quote(resolved_["type"]) : "";
    refuse("{} is not a setting{}; the settings here are {}", shown, owner, fmt::join(known, ", "));
  }
}

const std::string& Keys::accept(const Key& key, const std::vector<Json>& forms, const Json& fallback) const {
  if (reading_.declared != nullptr)
    reading_.declared->emplace(name(key.name), Key(key).with(key.effect.value_or(effect_)));
  if (!is_for_catalog()) return key.name;
  Json& use = (*reading_.uses)[name(key.name)];
  for (const Json& each : forms) use["forms"].push_back(each);
  if (!use.contains("default")) use["default"] = fallback;
  return key.name;
}

std::string Keys::placed_name(const std::string& key) const {
  if (reading_.places == nullptr || !reading_.places->offsets.contains(name(key))) return name(key);
  return place_in(reading_.places->text, reading_.places->offsets.at(name(key))) + ": " + name(key);
}

const Json& Keys::object_at(const std::string& key) const {
  static const Json empty = Json::object();
  if (!has(key)) return empty;
  if (!object_[key].is_object()) refuse_value(key, "an object in { }", object_[key]);
  return object_[key];
}

void Keys::refuse_value(const std::string& key, const std::string& expectation, const Json& value) const {
  const bool quoted_number = expectation.find("number") != std::string::npos && value.is_string() &&
                             Json::parse(value.get<std::string>(), nullptr, false).is_number();
  refuse("{} must be {}, got {}{}", placed_name(key), expectation, quote(value),
         quoted_number ? "; remove the quotes" : "");
}

int64_t Keys::to_integer(const std::string& key, const Json& value, IntegerRange range) const {
  // A long double holds every 64-bit integer, and whole numbers such as 1e4.
  const long double number = value.is_number() ? value.get<long double>() : NAN;
  if (number != std::floor(number) || number < range.min || number > range.max) {
    refuse_value(key, fmt::format("a whole number from {} to {}", range.min, range.max), value);
  }
  return static_cast<int64_t>(number);
}

double Keys::to_real(const std::string& key, const Json& value, RealRange range) const {
  const double number = value.is_number() ? value.get<double>() : NAN;
  const bool high_enough = range.above_min ? number > range.min : number >= range.min;
  const bool low_enough = range.below_max ? number < range.max : number <= range.max;
  if (!high_enough || !low_enough) {
    refuse_value(key,
                 fmt::format("a number {} {:g} and {} {:g}", range.above_min ? "above" : "of at least", range.min,
                             range.below_max ? "below" : "at most", range.max),
                 value);
  }
  return number;
}

int Keys::to_choice(const std::string& key, const Json& value, const std::vector<std::string>& names) const {
  const std::string given = value.is_string() ? value.get<std::string>() : "";
  const auto chosen = std::ranges::find_if(
      names, [&](const std::string& known) { return strcasecmp(known.c_str(), given.c_str()) == 0; });
  if (chosen == names.end()) refuse_value(key, one_of(names), value);
  return static_cast<int>(chosen - names.begin());
}

std::string Keys::to_text(const std::string& key, const Json& value) const {
  if (!value.is_string()) refuse_value(key, "a path in quotes", value);
  return value.get<std::string>();
}

}  // namespace lockstep
