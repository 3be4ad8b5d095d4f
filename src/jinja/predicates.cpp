// Jinja's tests, which follow `is`.

#include <unordered_map>

#include "jinja/builtins.h"
#include "jinja/operators.h"
#include "lockstep/core/error.h"

namespace lockstep::jinja {
namespace {

bool leaves_remainder(const Value& input, const Value& divisor, int remainder) {
  return equal(apply_operator(Operator::kModulo, input, divisor), Value::integer(remainder));
}

bool is_same_object(const Value& left, const Value& right) {
  if (!left.is(right.kind())) return false;
  if (left.is(Kind::kNone) || left.is(Kind::kBoolean) || left.is(Kind::kNamespace)) return equal(left, right);
  refuse("the test \"sameas\" of {} is not supported", left.described());
}

}  // namespace

bool call_test(const Value& input, const Arguments& arguments) {
  using Input = const Value&;
  static const std::unordered_map<std::string_view, bool (*)(Input)> properties{
      {"boolean", [](Input x) { return x.is(Kind::kBoolean); }},
      {"callable", [](Input x) { return x.is(Kind::kUndefined) || x.kind() >= Kind::kLoop; }},
      {"defined", [](Input x) { return !x.is(Kind::kUndefined); }},
      {"even", [](Input x) { return leaves_remainder(x, Value::integer(2), 0); }},
      {"false", [](Input x) { return x.is(Kind::kBoolean) && !x.truth(); }},
      {"float", [](Input x) { return x.is(Kind::kFloat); }},
      {"integer", [](Input x) { return x.is(Kind::kInteger) || x.is(Kind::kHugeInteger); }},
      {"iterable", [](Input x) { return x.is_iterable() || x.is(Kind::kLoop); }},
      {"mapping", [](Input x) { return x.is(Kind::kDict); }},
      {"none", [](Input x) { return x.is(Kind::kNone); }},
      {"number", [](Input x) { return x.is_number(); }},
      {"odd", [](Input x) { return leaves_remainder(x, Value::integer(2), 1); }},
      {"sequence", [](Input x) { return x.is_iterable() && !x.is(Kind::kView) && !x.is(Kind::kGenerator); }},
      {"string", [](Input x) { return x.is(Kind::kString); }},
      {"true", [](Input x) { return x.is(Kind::kBoolean) && x.truth(); }},
      {"undefined", [](Input x) { return x.is(Kind::kUndefined); }},
  };
  static const std::unordered_map<std::string_view, Operator> comparisons{
      {"==", Operator::kEqual},
      {"eq", Operator::kEqual},
      {"equalto", Operator::kEqual},
      {"!=", Operator::kUnequal},
      {"ne", Operator::kUnequal},
      {"in", Operator::kIn},
      {"<", Operator::kLess},
      {"lt", Operator::kLess},
      {"lessthan", Operator::kLess},
      {">", Operator::kGreater},
      {"gt", Operator::kGreater},
      {"greaterthan", Operator::kGreater},
      {"<=", Operator::kLessOrEqual},
      {"le", Operator::kLessOrEqual},
      {">=", Operator::kGreaterOrEqual},
      {"ge", Operator::kGreaterOrEqual},
  };
  Budget::spend();
  const std::string_view name = arguments.callee;
  if (const auto property = properties.find(name); property != properties.end()) {
    arguments.expect_none();
    return property->second(input);
  }
  if (const auto comparison = comparisons.find(name); comparison != comparisons.end())
    return apply_operator(comparison->second, input, arguments.bind({{"other"}})[0]).truth();
  if (name == "divisibleby") return leaves_remainder(input, arguments.bind({{"num"}})[0], 0);
  if (name == "sameas") return is_same_object(input, arguments.bind({{"other"}})[0]);
  refuse("the test \"{:.60}\" is not supported", name);
}

}  // namespace lockstep::jinja
