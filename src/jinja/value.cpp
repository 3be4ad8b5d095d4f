#include "jinja/value.h"

#include <algorithm>

#include "jinja/characters.h"
#include "jinja/operators.h"
#include "lockstep/core/error.h"

namespace lockstep::jinja {

Value Value::borrowed(std::string_view text) {
  Value value(Kind::kString, 0);
  value.text_ = text;
  return value;
}

Value Value::string(std::string_view text) {
  Storage storage;
  storage.append(text);
  return string(std::move(storage));
}

Value Value::string(Storage&& text) {
  Value value = of(Kind::kString, std::move(text));
  value.text_ = value.storage_->text_;
  return value;
}

Value Value::of(Kind kind, Storage&& items) {
  Budget::spend();
  items.hold_self();
  for (const Value& item : items.items_)
    items.depth_ = std::max(items.depth_, 1 + (item.storage_ ? item.storage_->depth_ : 0));
  Level::check(items.depth_, kDeepestValue, "lists and dictionaries");
  Value value(kind, 0);
  value.storage_ = std::make_shared<const Storage>(std::move(items));
  return value;
}

Value Value::pair(const Value& first, const Value& second) {
  Storage items;
  items.push(first);
  items.push(second);
  return of(Kind::kTuple, std::move(items));
}

Value Value::space(Storage& attributes) {
  Value value(Kind::kNamespace, 0);
  value.attributes_ = &attributes;
  return value;
}

Value Value::macro(const Statement& definition, int64_t scope) {
  Value value(Kind::kMacro, scope);
  value.definition_ = &definition;
  return value;
}

Value Value::method(const Value& self, std::string_view name) {
  Storage items;
  items.push(self);
  Value value = of(Kind::kMethod, std::move(items));
  value.text_ = name;
  return value;
}

bool Value::truth() const {
  if (is(Kind::kUndefined) || is(Kind::kNone)) return false;
  if (is_whole()) return bits_ != 0;
  if (is_number()) return number() != 0;
  if (is(Kind::kString)) return !text_.empty();
  if (is_iterable() && !is(Kind::kGenerator)) return !items().empty();
  return true;
}

int64_t Value::whole() const {
  if (!is_whole()) refuse_as("an integer");
  return bits_;
}

long double Value::number() const {
  if (!is_number()) refuse_as("a number");
  if (is(Kind::kFloat)) return std::bit_cast<double>(bits_);
  if (is(Kind::kHugeInteger)) return static_cast<std::uint64_t>(bits_);
  return bits_;
}

std::string_view Value::text() const {
  if (!is(Kind::kString)) refuse_as("a string");
  return text_;
}

std::span<const Value> Value::items() const { return storage_ ? storage_->items() : std::span<const Value>(); }

Value Value::as(Kind kind) const {
  Value value = *this;
  value.kind_ = kind;
  return value;
}

Value Value::as_markup(bool markup) const {
  Value value = *this;
  value.bits_ = markup ? 1 : 0;
  return value;
}

Value Value::part(std::string_view text) const {
  Value value = *this;
  value.text_ = text;
  return value;
}

Value Value::to_list() const {
  if (!is_iterable()) refuse_as("something to loop over");
  // Python's generators are lazy, so what a second reader gets depends on how far the first one went.
  if (is(Kind::kGenerator) && !items().empty() && std::exchange(storage_->read_, true))
    refuse("reading a generator twice is not supported; put \"| list\" after the filter that made it");
  if (is_indexed() || is(Kind::kView) || is(Kind::kGenerator)) return as(Kind::kList);
  Storage list;
  if (is(Kind::kString)) {
    for (std::string_view rest = text_; !rest.empty();) list.push(part(take_first(rest).bytes).as_markup(false));
  }
  for (std::size_t index = 0; index < items().size(); index += 2) list.push(items()[index]);
  return of(Kind::kList, std::move(list));
}

int64_t Value::length() const {
  if (!is_iterable() || is(Kind::kGenerator)) refuse_as("something with a length");
  if (!is(Kind::kString)) return std::ssize(items()) / (is(Kind::kDict) ? 2 : 1);
  Budget::spend_on_bytes(text_.size());
  int64_t count = 0;
  for (std::string_view rest = text_; !rest.empty(); take_first(rest)) ++count;
  return count;
}

std::string Value::described() const {
  switch (kind_) {
    case Kind::kUndefined:
      return text_.empty() ? "an undefined value" : fmt::format("the undefined \"{:.60}\"", text_);
    case Kind::kNone:
      return "None";
    case Kind::kBoolean:
      return "a boolean";
    case Kind::kInteger:
      return "an integer";
    case Kind::kHugeInteger:
      return "an integer of 2^63 or more";
    case Kind::kFloat:
      return "a float";
    case Kind::kString:
      return "a string";
    case Kind::kList:
      return "a list";
    case Kind::kTuple:
      return "a tuple";
    case Kind::kRange:
      return "a range";
    case Kind::kView:
      return "a view of a dictionary";
    case Kind::kGenerator:
      return "a generator";
    case Kind::kDict:
      return "a dictionary";
    case Kind::kNamespace:
      return "a namespace";
    case Kind::kLoop:
      return "a loop";
    case Kind::kMacro:
      return "a macro";
    case Kind::kFunction:
      return fmt::format("the function \"{}\"", text_);
    case Kind::kMethod:
      return fmt::format("the method \"{}\"", text_);
  }
  return {};
}

void Value::refuse_as(std::string_view expected) const { refuse("expected {}, got {}", expected, described()); }

Storage::Storage(Storage&& other) noexcept
    : text_(std::move(other.text_)),
      items_(std::move(other.items_)),
      held_(std::exchange(other.held_, 0)),
      depth_(other.depth_) {}

void Storage::hold(std::size_t bytes) {
  Budget::hold(static_cast<int64_t>(bytes));
  held_ += static_cast<int64_t>(bytes);
}

void Storage::append(std::string_view text) {
  Budget::spend_on_bytes(text.size());
  hold(text.size());
  text_ += text;
}

void Storage::push(Value item) {
  Budget::spend();
  hold(sizeof(Value));
  if (items_.empty()) items_.reserve(2);
  items_.push_back(std::move(item));
}

void Storage::put(const Value& key, Value value) {
  if (const Value* found = find(key)) {
    items_[found - items_.data()] = std::move(value);
  } else {
    push(key);
    push(std::move(value));
  }
}

const Value* Storage::find(const Value& key) const {
  Budget::spend(std::ssize(items_) / 16);
  for (std::size_t index = 0; index < items_.size(); index += 2) {
    const Value& known = items_[index];
    // Every use of a variable comes here, and most names differ in their length.
    if (key.is(Kind::kString) && key.name().size() != known.name().size()) continue;
    if (equal(known, key)) return &items_[index + 1];
  }
  return nullptr;
}

}  // namespace lockstep::jinja
