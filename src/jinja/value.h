#pragma once

#include <bit>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "jinja/budget.h"

namespace lockstep::jinja {

class Storage;
struct Statement;

constexpr int kDeepestValue = 100;

/// Python's types. Those that hold items differ in what they allow: a view has no index, and a generator no length.
enum class Kind : std::uint8_t {
  kUndefined,
  kNone,
  kBoolean,
  kInteger,
  kHugeInteger,  ///< From the input, and at least 2^63. Printed and compared, but not computed with.
  kFloat,
  kString,
  kList,
  kTuple,
  kRange,
  kView,
  kGenerator,
  kDict,
  kNamespace,
  kLoop,
  kMacro,
  kFunction,
  kMethod,
};

/// A value that is cheap to copy. Only a namespace can change, and no value owns one, so ownership has no cycles.
class Value {
 public:
  Value() = default;
  /// `name` is a string, for messages.
  static Value undefined(const Value& name) { return name.as(Kind::kUndefined); }
  static Value none() { return {Kind::kNone, 0}; }
  static Value boolean(bool truth) { return {Kind::kBoolean, truth ? 1 : 0}; }
  static Value integer(int64_t number) { return {Kind::kInteger, number}; }
  static Value real(double number) { return {Kind::kFloat, std::bit_cast<int64_t>(number)}; }
  /// A string whose bytes outlive the rendering: those of the template or of the input.
  static Value borrowed(std::string_view text);
  static Value string(std::string_view text);
  static Value string(Storage&& text);
  static Value of(Kind kind, Storage&& items);
  static Value pair(const Value& first, const Value& second);
  static Value space(Storage& attributes);
  /// A loop and a macro name their scope by its serial number, because they may outlive it.
  static Value loop(int64_t scope) { return {Kind::kLoop, scope}; }
  static Value macro(const Statement& definition, int64_t scope);
  static Value method(const Value& self, std::string_view name);

  Kind kind() const { return kind_; }
  bool is(Kind kind) const { return kind_ == kind; }
  bool is_whole() const { return is(Kind::kBoolean) || is(Kind::kInteger); }
  bool is_number() const { return kind_ >= Kind::kBoolean && kind_ <= Kind::kFloat; }
  bool is_indexed() const { return kind_ >= Kind::kList && kind_ <= Kind::kRange; }
  bool is_iterable() const { return is(Kind::kUndefined) || (kind_ >= Kind::kString && kind_ <= Kind::kDict); }
  /// Whether a string went through the filter `safe`, after which `+` escapes the HTML in its other operand.
  bool is_markup() const { return is(Kind::kString) && bits_ != 0; }
  bool truth() const;

  /// These three refuse a value of another kind. A long double holds every integer exactly.
  int64_t whole() const;
  long double number() const;
  std::string_view text() const;

  /// The name of an undefined value, a function or a method.
  std::string_view name() const { return text_; }
  int64_t scope() const { return bits_; }
  /// A dictionary's keys and values alternate. A method's one item is its object.
  std::span<const Value> items() const;
  const Storage& storage() const { return *storage_; }
  Storage& attributes() const { return *attributes_; }
  const Statement& definition() const { return *definition_; }

  Value as(Kind kind) const;
  Value as_markup(bool markup) const;
  /// A string that shares this one's bytes, within which `text` lies.
  Value part(std::string_view text) const;

  /// What a loop over the value visits, as a list.
  Value to_list() const;
  int64_t length() const;

  /// "a list", or "the undefined name"
  std::string described() const;
  [[noreturn]] void refuse_as(std::string_view expected) const;

 private:
  Value(Kind kind, int64_t bits) : kind_(kind), bits_(bits) {}

  Kind kind_ = Kind::kUndefined;
  int64_t bits_ = 0;
  std::string_view text_;
  std::shared_ptr<const Storage> storage_;
  union {
    Storage* attributes_ = nullptr;
    const Statement* definition_;
  };
};

/// Text or items that grow at the budget's expense: a value's content, a scope's variables, or the output.
class Storage {
 public:
  Storage() = default;
  Storage(Storage&& other) noexcept;
  ~Storage() { Budget::release(held_); }

  void append(std::string_view text);
  void push(Value item);
  /// These two treat the items as keys and values in turn. find() gives null for a missing key.
  void put(const Value& key, Value value);
  const Value* find(const Value& key) const;
  /// Counts the memory of the Storage object itself.
  void hold_self() { hold(sizeof(Storage)); }

  const std::string& text() const { return text_; }
  std::span<const Value> items() const { return items_; }

 private:
  friend class Value;

  void hold(std::size_t bytes);

  std::string text_;
  std::vector<Value> items_;
  int64_t held_ = 0;
  int depth_ = 0;              ///< Bounds the recursion of printing, comparing and destroying.
  mutable bool read_ = false;  ///< Whether a generator is used up.
};

}  // namespace lockstep::jinja
