#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "lockstep/keys/forms.h"
#include "lockstep/keys/key.h"

namespace lockstep {

/// Options for reading a whole document.
struct Reading {
  bool expand_paths = false;         ///< Resolves paths against the environment and the filesystem.
  const Places* places = nullptr;    ///< Gives errors their line and column.
  DeclaredKeys* declared = nullptr;  ///< Collects each key that is read.
  /// Set when building the key catalog. Collects an object for each key, with its "forms", and its "default" or
  /// "required". While it is set, no key is required and every optional section is read.
  Json* uses = nullptr;
};

/// Reads one JSON object strictly. Each call declares a key, checks its value or takes the default, and records the
/// outcome in resolved(); finish() then refuses every key that no call has named. Optional keys also accept null.
class Keys {
 public:
  Keys(const Json& object, std::string prefix, const Reading& reading, Effect effect = Effect::kCourse);

  /// Reads the object under `key` with read(Keys&), and finishes it.
  template <class Read>
  auto section(const Key& key, const Read& read) {
    accept(key, {form::object()});
    Keys inner(object_at(key.name), name(key.name) + ".", reading_, key.effect.value_or(effect_));
    auto result = read(inner);
    inner.finish();
    resolved_[key.name] = std::move(inner.resolved_);
    return result;
  }

  /// Like section(), but returns nothing if the key is missing or null.
  template <class Read>
  auto optional_section(const Key& key, const Read& read) -> std::optional<decltype(read(*this))> {
    accept(key, {form::object(), form::null()});
    if (has(key.name)) return section(key, read);
    if (is_for_catalog()) section(key, read);
    resolved_[key.name] = nullptr;
    return {};
  }

  /// Reads each object of the list under `key` with read(Keys&), and finishes it. Such an object varies this section:
  /// it may restate this section's keys, beside its own, and resolved() keeps only those that it states. For the
  /// catalog, `read` is called once, and must then read only the object's own keys.
  template <class Read>
  auto variants(const Key& key, const Read& read) {
    std::vector<decltype(read(*this))> results;
    for_each_variant(key, [&](Keys& inner) { results.push_back(read(inner)); });
    return results;
  }
  /// Makes later reads take each key that is not stated from `values`.
  void inherit(const Json& values);

  int64_t integer(const Key& declared, int64_t fallback, IntegerRange range = {});
  std::optional<int64_t> optional_integer(const Key& declared, IntegerRange range = {});
  /// Empty for "auto", which is also the default.
  std::optional<int64_t> integer_or_auto(const Key& declared, IntegerRange range = {});
  double real(const Key& declared, double fallback, RealRange range = {});
  std::optional<double> optional_real(const Key& declared, RealRange range = {});
  std::vector<double> reals(const Key& declared, std::vector<double> fallback, RealRange range);
  /// Reads a list of exactly as many integers as `fallback` has.
  std::vector<int64_t> integers(const Key& declared, std::vector<int64_t> fallback, IntegerRange range = {});
  /// Reads a height and a width, or one number for both. Empty if the key is missing.
  std::vector<int64_t> image_size(const Key& declared);
  std::string text(const Key& declared, const std::string& fallback);
  /// Whether the value is this word, in any letter case. If it is not, another call may read the key.
  bool is_word(const Key& declared, const std::string& word, bool by_default);
  /// One string, or a list of them.
  std::vector<std::string> texts(const Key& declared, const std::vector<std::string>& fallback = {});
  bool flag(const Key& declared, bool fallback);
  /// Empty for "auto", which is also the default.
  std::optional<bool> flag_or_auto(const Key& declared);
  /// The index of the chosen name, in any letter case. Without a fallback the key is required.
  int choice(const Key& declared, const std::vector<std::string>& names, std::optional<int> fallback = {});
  /// Returns the value that `options` pairs with the chosen name.
  template <class T>
  T choice_of(const Key& declared, const std::vector<std::pair<std::string, T>>& options, T fallback) {
    std::vector<std::string> names;
    std::optional<int> usual;
    for (const auto& [option, value] : options) {
      if (value == fallback) usual = static_cast<int>(names.size());
      names.push_back(option);
    }
    return options[choice(declared, names, usual)].second;
  }
  /// The entry of a registry whose `name` is chosen. Without a fallback the key is required.
  template <class Entry>
  const Entry& entry_of(const Key& declared, const std::vector<Entry>& registry, std::string_view fallback = {}) {
    std::vector<std::string> names;
    std::optional<int> usual;
    for (const Entry& entry : registry) {
      if (entry.name == fallback) usual = static_cast<int>(names.size());
      names.emplace_back(entry.name);
    }
    return registry[choice(declared, names, usual)];
  }
  /// The indices of the chosen names: one name, or a list of them that may repeat.
  std::vector<int> sequence(const Key& declared, const std::vector<std::string>& names,
                            const std::vector<std::string>& fallback);
  /// Returns a flag for each of `names`. The key may be a name, a list of names, true (which chooses the `usual` ones),
  /// or false or "none".
  std::vector<bool> choices(const Key& declared, const std::vector<std::string>& names,
                            const std::vector<std::string>& usual, bool usual_by_default);
  /// Empty if the value is null, or missing with no fallback.
  std::optional<Path> path(const Key& declared, const std::optional<Path>& fallback = {});
  /// One path or pattern, or a list of them.
  std::vector<Path> paths(const Key& declared);
  /// Declares a key whose value has a structure of its own. `read` gets the value, which is null if the key is missing,
  /// and returns its resolved form. It may call paths_within() and object_within().
  void structured(const Key& declared, const std::vector<Json>& forms, const std::function<Json(const Json&)>& read);
  /// Reads one path or pattern, or a list of them, at `place` within this section.
  std::vector<Path> paths_within(const std::string& place, const Json& value);
  /// Reads an object at `place` within this section, whose keys are not declared. Returns its resolved form.
  Json object_within(const std::string& place, const Json& value, const std::function<void(Keys&)>& read) const;

  /// Makes later reads of this key treat null as 0, which means "off".
  void null_is_zero(const std::string& key);
  /// Turns an optional section on, with its defaults, if it is missing or null.
  void default_section(const std::string& key) {
    if (!has(key)) object_[key] = Json::object();
  }
  bool has(const std::string& key) const { return object_.contains(key) && !object_[key].is_null(); }
  /// Refuses the config if the key is missing, and points out a key with a similar spelling.
  void require(const std::string& key, const std::string& hint) const;
  void refuse_both(const std::string& one, const std::string& other) const;
  /// The key's full dotted name, such as "optimizer.learning_rate".
  std::string name(const std::string& key) const { return prefix_ + key; }

  /// The key's full name, preceded by its line and column if they are known.
  std::string placed_name(const std::string& key) const;

  bool is_for_catalog() const { return reading_.uses != nullptr; }
  void finish() const;
  const Json& resolved() const { return resolved_; }

 private:
  /// Records the forms that a key may take, and its default unless an earlier call gave one. Returns the key's name.
  const std::string& accept(const Key& key, const std::vector<Json>& forms, const Json& fallback = Json()) const;
  void for_each_variant(const Key& key, const std::function<void(Keys&)>& read);
  const Json& object_at(const std::string& key) const;
  [[noreturn]] void refuse_value(const std::string& key, const std::string& expectation, const Json& value) const;
  int64_t to_integer(const std::string& key, const Json& value, IntegerRange range) const;
  double to_real(const std::string& key, const Json& value, RealRange range) const;
  int to_choice(const std::string& key, const Json& value, const std::vector<std::string>& names) const;
  std::string to_text(const std::string& key, const Json& value) const;

  template <class T>
  T record(const std::string& key, T value) {
    resolved_[key] = value;
    return value;
  }

  Json object_;
  std::string prefix_;
  Reading reading_;
  Effect effect_;
  Json resolved_ = Json::object();
  std::size_t listed_ = 0;  // The paths that the current key has so far.
};

}  // namespace lockstep
