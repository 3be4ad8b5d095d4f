#pragma once

#include <compare>
#include <functional>

#include "jinja/syntax.h"
#include "jinja/value.h"

/// Python's operators on values.
namespace lockstep::jinja {

bool equal(const Value& left, const Value& right);
std::partial_ordering order_of(const Value& left, const Value& right);
Value apply_operator(Operator op, const Value& left, const Value& right);
Value negated(const Value& value);

/// Refuses what cannot be a dictionary's key.
const Value& as_key(const Value& value);
/// A dictionary's (key, value) tuples, as a list.
Value pairs_of(const Value& dict);
/// A stable sort, which gives a list.
Value sorted(const Value& items, const std::function<Value(const Value&)>& key_of, bool reverse);

/// `object.name` prefers a method to an item, and `object[key]` an item to a method.
Value attribute_of(const Value& object, const Value& name);
Value item_of(const Value& object, const Value& key);
/// A bound that is left out is None.
Value slice_of(const Value& object, const Value& start, const Value& stop, const Value& step);

}  // namespace lockstep::jinja
