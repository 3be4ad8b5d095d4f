#include "jinja/operators.h"

#include <algorithm>
#include <cmath>
#include <map>

#include "jinja/builtins.h"
#include "jinja/characters.h"
#include "jinja/printing.h"
#include "jinja/strings.h"
#include "lockstep/core/error.h"

namespace lockstep::jinja {
namespace {

bool is_concatenable(const Value& value) {
  return value.is(Kind::kString) || value.is(Kind::kList) || value.is(Kind::kTuple);
}

void extend(Storage& out, const Value& value) {
  if (value.is(Kind::kString)) return out.append(value.text());
  for (const Value& item : value.items()) out.push(item);
}

/// The storage as a value of the same type as `model`.
Value shaped_like(const Value& model, Storage&& storage) {
  if (model.is(Kind::kString)) return Value::string(std::move(storage)).as_markup(model.is_markup());
  return Value::of(model.kind(), std::move(storage));
}

Value concatenated(const Value& left, const Value& right) {
  if (left.is_markup() != right.is_markup()) return concatenated(html_escaped(left), html_escaped(right));
  Storage out;
  extend(out, left);
  extend(out, right);
  return shaped_like(left, std::move(out));
}

Value repetition(const Value& value, int64_t count) {
  // Holding the whole size first refuses a large result before any of it is made.
  const std::size_t each = value.is(Kind::kString) ? value.text().size() : value.items().size_bytes();
  const auto bytes = static_cast<int64_t>(std::clamp(static_cast<double>(each) * count, 0.0, 1e18));
  Budget::hold(bytes);
  Budget::release(bytes);
  Storage out;
  for (; each > 0 && count > 0; --count) extend(out, value);
  return shaped_like(value, std::move(out));
}

int64_t integer_arithmetic(Operator op, int64_t left, int64_t right) {
  int64_t result = 0;
  bool overflows = false;
  if (op == Operator::kAdd) {
    overflows = __builtin_add_overflow(left, right, &result);
  } else if (op == Operator::kSubtract) {
    overflows = __builtin_sub_overflow(left, right, &result);
  } else if (op == Operator::kMultiply) {
    overflows = __builtin_mul_overflow(left, right, &result);
  } else if (op == Operator::kPower) {
    if (right == 0) return 1;
    const int64_t root = integer_arithmetic(op, left, right / 2);
    const int64_t odd = right % 2 == 1 ? left : 1;
    overflows = __builtin_mul_overflow(root, root, &result) || __builtin_mul_overflow(result, odd, &result);
  } else if (right == -1) {  // The smallest integer over -1 would trap.
    overflows = op == Operator::kFloorDivide && __builtin_sub_overflow(0, left, &result);
  } else {
    // C++ rounds a quotient towards zero, and Python downwards.
    const int64_t lower = left % right != 0 && (left < 0) != (right < 0) ? 1 : 0;
    result = op == Operator::kFloorDivide ? left / right - lower : left % right + lower * right;
  }
  if (overflows) refuse("integers of more than 64 bits are not supported");
  return result;
}

double float_arithmetic(Operator op, double left, double right) {
  if (op == Operator::kAdd) return left + right;
  if (op == Operator::kSubtract) return left - right;
  if (op == Operator::kMultiply) return left * right;
  if (op == Operator::kDivide) return left / right;
  if (op == Operator::kPower) {
    const double power = std::pow(left, right);
    if (!std::isfinite(power)) refuse("{} ** {} is no finite real number", left, right);
    return power;
  }
  const double rest = std::fmod(left, right);
  const bool lower = rest != 0 && (rest < 0) != (right < 0);
  if (op == Operator::kModulo) return lower ? rest + right : std::copysign(rest, right);
  const double quotient = std::round((left - rest) / right) - (lower ? 1 : 0);
  return quotient == 0 ? std::copysign(0.0, left / right) : quotient;
}

Value arithmetic(Operator op, const Value& left, const Value& right) {
  if (op == Operator::kAdd && is_concatenable(left) && left.is(right.kind())) return concatenated(left, right);
  if (op == Operator::kMultiply && is_concatenable(left)) return repetition(left, right.whole());
  if (op == Operator::kMultiply && is_concatenable(right)) return repetition(right, left.whole());
  if (op == Operator::kModulo && left.is(Kind::kString)) refuse("formatting a string with % is not supported");
  const auto computable = [](const Value& value) { return value.is_whole() || value.is(Kind::kFloat); };
  if (!computable(left) || !computable(right))
    refuse("cannot apply {} to {} and {}", symbol_of(op), left.described(), right.described());
  const bool divides = op == Operator::kDivide || op == Operator::kFloorDivide || op == Operator::kModulo;
  if (divides && right.number() == 0) refuse("cannot divide by zero");
  if (left.is_whole() && right.is_whole() && op != Operator::kDivide && (op != Operator::kPower || right.whole() >= 0))
    return Value::integer(integer_arithmetic(op, left.whole(), right.whole()));
  return Value::real(float_arithmetic(op, static_cast<double>(left.number()), static_cast<double>(right.number())));
}

bool has_item(const Value& container, const Value& item) {
  if (container.is(Kind::kString)) return find_text(container.text(), item.text()) != std::string_view::npos;
  if (container.is(Kind::kDict)) return container.storage().find(as_key(item)) != nullptr;
  const Value list = container.to_list();
  return std::ranges::any_of(list.items(), [&](const Value& other) { return equal(other, item); });
}

void check_has_parts(const Value& object, const Value& key) {
  if (!object.is(Kind::kUndefined) && !object.is(Kind::kLoop)) return;
  refuse("cannot read \"{:.60}\" of {}", to_text(key).text(), object.described());
}

/// The character at an index, which counts from the end if it is negative.
Value character_at(const Value& text, int64_t index) {
  const bool backwards = index < 0;
  std::string_view rest = text.text();
  for (int64_t left = backwards ? -(index + 1) : index; !rest.empty(); --left) {
    Budget::spend();
    const Character character = backwards ? take_last(rest) : take_first(rest);
    if (left == 0) return text.part(character.bytes);
  }
  return {};
}

}  // namespace

bool equal(const Value& left, const Value& right) {
  Budget::spend();
  if (left.is_number() && right.is_number()) return left.number() == right.number();
  if (!left.is(right.kind())) return false;
  if (left.is(Kind::kUndefined) || left.is(Kind::kNone)) return true;
  if (left.is(Kind::kString)) {
    if (left.text().size() != right.text().size()) return false;
    Budget::spend(std::ssize(left.text()) / 64);
    return left.text() == right.text();
  }
  if (left.is_indexed()) return std::ranges::equal(left.items(), right.items(), equal);
  if (left.is(Kind::kNamespace)) return &left.attributes() == &right.attributes();
  if (!left.is(Kind::kDict)) refuse("comparing {} with another is not supported", left.described());
  const std::span<const Value> items = left.items();
  if (items.size() != right.items().size()) return false;
  for (std::size_t index = 0; index < items.size(); index += 2) {
    const Value* other = right.storage().find(items[index]);
    if (other == nullptr || !equal(items[index + 1], *other)) return false;
  }
  return true;
}

std::partial_ordering order_of(const Value& left, const Value& right) {
  Budget::spend();
  if (left.is_number() && right.is_number()) return left.number() <=> right.number();
  if (!left.is(right.kind()) || !is_concatenable(left))
    refuse("cannot order {} and {}", left.described(), right.described());
  if (left.is(Kind::kString)) {
    Budget::spend_on_bytes(std::min(left.text().size(), right.text().size()));
    return left.text() <=> right.text();  // UTF-8's bytes sort as their code points do.
  }
  const std::span<const Value> ours = left.items();
  const std::span<const Value> theirs = right.items();
  for (std::size_t index = 0; index < std::min(ours.size(), theirs.size()); ++index) {
    if (!equal(ours[index], theirs[index])) return order_of(ours[index], theirs[index]);
  }
  return ours.size() <=> theirs.size();
}

Value apply_operator(Operator op, const Value& left, const Value& right) {
  switch (op) {
    case Operator::kEqual:
      return Value::boolean(equal(left, right));
    case Operator::kUnequal:
      return Value::boolean(!equal(left, right));
    case Operator::kLess:
      return Value::boolean(std::is_lt(order_of(left, right)));
    case Operator::kLessOrEqual:
      return Value::boolean(std::is_lteq(order_of(left, right)));
    case Operator::kGreater:
      return Value::boolean(std::is_gt(order_of(left, right)));
    case Operator::kGreaterOrEqual:
      return Value::boolean(std::is_gteq(order_of(left, right)));
    case Operator::kIn:
      return Value::boolean(has_item(right, left));
    case Operator::kNotIn:
      return Value::boolean(!has_item(right, left));
    case Operator::kJoin:
      return concatenated(to_text(left).as_markup(false), to_text(right).as_markup(false));
    default:
      return arithmetic(op, left, right);
  }
}

Value negated(const Value& value) {
  if (value.is(Kind::kFloat)) return Value::real(-static_cast<double>(value.number()));
  return Value::integer(integer_arithmetic(Operator::kSubtract, 0, value.whole()));
}

const Value& as_key(const Value& value) {
  Budget::spend();
  if (value.is(Kind::kList) || value.is(Kind::kDict) || value.is(Kind::kView)) value.refuse_as("a dictionary's key");
  if (value.is(Kind::kTuple)) std::ranges::for_each(value.items(), as_key);
  return value;
}

Value pairs_of(const Value& dict) {
  if (!dict.is(Kind::kDict)) dict.refuse_as("a dictionary");
  const std::span<const Value> items = dict.items();
  Storage pairs;
  for (std::size_t index = 0; index < items.size(); index += 2) pairs.push(Value::pair(items[index], items[index + 1]));
  return Value::of(Kind::kList, std::move(pairs));
}

Value sorted(const Value& items, const std::function<Value(const Value&)>& key_of, bool reverse) {
  const auto before = [reverse](const Value& left, const Value& right) {
    const std::partial_ordering order = order_of(left, right);
    if (order == std::partial_ordering::unordered) refuse("sorting NaN is not supported");
    return reverse ? std::is_gt(order) : std::is_lt(order);
  };
  const Value list = items.to_list();
  std::multimap<Value, const Value*, decltype(before)> by_key(before);  // Equal keys stay in the order of insertion.
  for (const Value& item : list.items()) by_key.emplace(key_of(item), &item);
  Storage out;
  for (const auto& entry : by_key) out.push(*entry.second);
  return Value::of(Kind::kList, std::move(out));
}

Value attribute_of(const Value& object, const Value& name) {
  if (const std::optional<Value> method = method_of(object, name.text())) return *method;
  return item_of(object, name);
}

Value item_of(const Value& object, const Value& key) {
  check_has_parts(object, key);
  if (object.is(Kind::kDict) || object.is(Kind::kNamespace)) {
    if (const Value* found = (object.is(Kind::kDict) ? object.storage() : object.attributes()).find(key)) return *found;
  }
  if (key.is(Kind::kString)) return method_of(object, key.text()).value_or(Value::undefined(key));
  if (!key.is_whole()) return {};
  if (object.is(Kind::kString)) return character_at(object, key.whole());
  if (!object.is_indexed()) return {};
  const int64_t index = key.whole() + (key.whole() < 0 ? object.length() : 0);
  return index >= 0 && index < object.length() ? object.items()[index] : Value();
}

Value slice_of(const Value& object, const Value& start, const Value& stop, const Value& step) {
  if (!object.is(Kind::kString) && !object.is_indexed()) object.refuse_as("a string or a list to slice");
  const int64_t length = object.length();
  const int64_t stride = step.is(Kind::kNone) ? 1 : std::clamp(step.whole(), -length - 1, length + 1);
  if (stride == 0) refuse("a slice's step cannot be zero");
  const int64_t lowest = stride > 0 ? 0 : -1;
  const int64_t highest = lowest + length;
  const auto bound = [&](const Value& given, int64_t otherwise) {
    if (given.is(Kind::kNone)) return otherwise;
    return std::clamp(given.whole() + (given.whole() < 0 ? length : 0), lowest, highest);
  };
  const int64_t first = bound(start, stride > 0 ? lowest : highest);
  const int64_t end = bound(stop, stride > 0 ? highest : lowest);
  if (object.is(Kind::kString) && stride == 1) {
    std::string_view rest = object.text();
    for (int64_t index = 0; index < first && !rest.empty(); ++index) take_first(rest);
    const std::string_view from_first = rest;
    for (int64_t index = first; index < end && !rest.empty(); ++index) take_first(rest);
    return object.part(from_first.substr(0, from_first.size() - rest.size()));
  }
  const Value list = object.to_list();
  Storage out;
  for (int64_t index = first; stride > 0 ? index < end : index > end; index += stride) {
    object.is(Kind::kString) ? out.append(list.items()[index].text()) : out.push(list.items()[index]);
  }
  return shaped_like(object, std::move(out));
}

}  // namespace lockstep::jinja
