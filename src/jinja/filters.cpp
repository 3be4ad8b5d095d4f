#include <algorithm>
#include <cmath>
#include <unordered_map>

#include "jinja/builtins.h"
#include "jinja/operators.h"
#include "jinja/printing.h"
#include "jinja/strings.h"
#include "lockstep/core/error.h"

namespace lockstep::jinja {
namespace {

const Parameter kByAttribute{"attribute", Value::none()};
const Parameter kCaseSensitive{"case_sensitive", Value::boolean(false)};
const Parameter kReversed{"reverse", Value::boolean(false)};

/// Follows a path such as "function.name" or "calls.0". None is the empty path, and no default.
Value at_path(Value item, const Value& path, const Value& otherwise = Value::none()) {
  Budget::spend();
  if (path.is(Kind::kNone)) return item;
  const Value parts = split_text(to_text(path), Value::borrowed("."), -1);
  for (const Value& part : path.is(Kind::kString) ? parts.items() : std::span(&path, 1)) {
    const std::string_view name = part.is(Kind::kString) ? part.text() : "";
    const bool digits = !name.empty() && name.find_first_not_of("0123456789") == std::string_view::npos;
    item = item_of(item, digits ? *number_in(name) : part);
    if (item.is(Kind::kUndefined) && !otherwise.is(Kind::kNone)) item = otherwise;
  }
  return item;
}

Value sort_key(const Value& item, const Value& path, const Value& case_sensitive) {
  const Value key = at_path(item, path);
  return key.is(Kind::kString) && !case_sensitive.truth() ? in_case(key, LetterCase::kLower) : key;
}

/// `map` and `select` take anything false, such as None, for an empty list.
Value list_or_nothing(const Value& input) { return input.truth() ? input.to_list() : Value(); }

/// An indentation, given as a string or as a number of spaces.
Value indentation(const Value& width) {
  return width.is(Kind::kString) ? width : apply_operator(Operator::kMultiply, Value::borrowed(" "), width);
}

Value filter_default(const Value& input, const Arguments& arguments) {
  const auto [otherwise, if_false] =
      arguments.bind({{"default_value", Value::borrowed("")}, {"boolean", Value::boolean(false)}});
  return input.is(Kind::kUndefined) || (if_false.truth() && !input.truth()) ? otherwise : input;
}

Value filter_dictsort(const Value& input, const Arguments& arguments) {
  const auto given = arguments.bind({kCaseSensitive, {"by", Value::borrowed("key")}, kReversed});
  const std::string_view by = given[1].text();
  if (by != "key" && by != "value") refuse(R"(dictsort sorts by "key" or "value", got "{:.60}")", by);
  const auto key_of = [&](const Value& pair) {
    return sort_key(pair.items()[by == "key" ? 0 : 1], Value::none(), given[0]);
  };
  return sorted(pairs_of(input), key_of, given[2].truth());
}

Value filter_sort(const Value& input, const Arguments& arguments) {
  const auto given = arguments.bind({kReversed, kCaseSensitive, kByAttribute});
  const bool several = given[2].is(Kind::kString);
  const Value paths = several ? split_text(given[2], Value::borrowed(","), -1) : Value();
  const auto key_of = [&](const Value& item) {
    Storage keys;
    for (const Value& path : several ? paths.items() : std::span(&given[2], 1))
      keys.push(sort_key(item, path, given[1]));
    return Value::of(Kind::kList, std::move(keys));
  };
  return sorted(input, key_of, given[0].truth());
}

Value filter_unique(const Value& input, const Arguments& arguments) {
  const auto [case_sensitive, path] = arguments.bind({kCaseSensitive, kByAttribute});
  const Value list = input.to_list();
  Storage seen;
  Storage kept;
  for (const Value& item : list.items()) {
    const Value key = sort_key(item, path, case_sensitive);
    if (seen.find(as_key(key)) != nullptr) continue;
    seen.put(key, {});
    kept.push(item);
  }
  return Value::of(Kind::kGenerator, std::move(kept));
}

Value filter_extreme(const Value& input, const Arguments& arguments) {
  const auto given = arguments.bind({kCaseSensitive, kByAttribute});
  const auto key_of = [&](const Value& item) { return sort_key(item, given[1], given[0]); };
  return item_of(sorted(input, key_of, arguments.callee == "max"), Value::integer(0));
}

Value filter_sum(const Value& input, const Arguments& arguments) {
  auto [path, sum] = arguments.bind({kByAttribute, {"start", Value::integer(0)}});
  const Value list = input.to_list();
  for (const Value& item : list.items()) sum = apply_operator(Operator::kAdd, sum, at_path(item, path));
  return sum;
}

Value filter_join(const Value& input, const Arguments& arguments) {
  const auto [separator, path] = arguments.bind({{"d", Value::borrowed("")}, kByAttribute});
  const Value list = input.to_list();
  Storage out;
  for (const Value& item : list.items()) {
    if (&item != list.items().data()) print(separator, out);
    print(at_path(item, path), out);
  }
  return Value::string(std::move(out));
}

Value filter_map(const Value& input, const Arguments& arguments) {
  const Value list = list_or_nothing(input);
  Storage out;
  for (const Value& item : list.items()) {
    if (arguments.positional.empty()) {
      const auto [path, otherwise] = arguments.bind({{"attribute"}, {"default", Value::none()}});
      out.push(at_path(item, path, otherwise));
    } else {
      // A map of maps would recurse as deep as its list of arguments is long.
      const Arguments call = arguments.call_named_at(0);
      if (call.callee == "map") refuse("map(\"map\") is not supported");
      out.push(call_filter(item, call));
    }
  }
  return Value::of(Kind::kGenerator, std::move(out));
}

/// select, reject, selectattr and rejectattr.
Value filter_select(const Value& input, const Arguments& arguments) {
  const bool by_attribute = arguments.callee.ends_with("attr");
  if (by_attribute && arguments.positional.empty()) refuse("\"{}\" needs an attribute's name", arguments.callee);
  const std::size_t test = by_attribute ? 1 : 0;
  const Value list = list_or_nothing(input);
  Storage kept;
  for (const Value& item : list.items()) {
    const Value tested = at_path(item, by_attribute ? arguments.positional[0] : Value::none());
    const bool passes =
        test < arguments.positional.size() ? call_test(tested, arguments.call_named_at(test)) : tested.truth();
    if (passes == arguments.callee.starts_with("select")) kept.push(item);
  }
  return Value::of(Kind::kGenerator, std::move(kept));
}

/// int and float.
Value filter_number(const Value& input, const Arguments& arguments) {
  const bool whole = arguments.callee == "int";
  const auto [otherwise] = arguments.bind({{"default", whole ? Value::integer(0) : Value::real(0)}});
  if (input.is(Kind::kUndefined)) input.refuse_as("a number or a string");
  const Value value = input.is(Kind::kString) ? number_in(input.text()).value_or(Value()) : input;
  if (!value.is_number()) return otherwise;
  if (!whole) return Value::real(static_cast<double>(value.number()));
  if (!std::isfinite(value.number())) return otherwise;
  if (std::fabs(value.number()) >= 0x1p63L) refuse("integers of more than 64 bits are not supported");
  return Value::integer(static_cast<int64_t>(value.number()));
}

Value filter_indent(const Value& input, const Arguments& arguments) {
  const auto [width, first, blank] = arguments.bind(
      {{"width", Value::integer(4)}, {"first", Value::boolean(false)}, {"blank", Value::boolean(false)}});
  const Value indent = indentation(width);
  const Value lines = split_lines(apply_operator(Operator::kAdd, input, Value::borrowed("\n")));
  Storage out;
  for (const Value& line : lines.items()) {
    const bool is_first = &line == lines.items().data();
    if (!is_first) out.append("\n");
    if (is_first ? first.truth() : blank.truth() || line.truth()) out.append(indent.text());
    out.append(line.text());
  }
  return Value::string(std::move(out)).as_markup(input.is_markup());
}

Value filter_replace(const Value& input, const Arguments& arguments) {
  const auto [old, replacement, limit] = arguments.bind({{"old"}, {"new"}, {"count", Value::none()}});
  return replaced(to_text(input), to_text(old).text(), to_text(replacement).text(),
                  limit.is(Kind::kNone) ? -1 : limit.whole());
}

Value filter_tojson(const Value& input, const Arguments& arguments) {
  const auto [ensure_ascii, width, separators, sort_keys] = arguments.bind({{"ensure_ascii", Value::boolean(false)},
                                                                            {"indent", Value::none()},
                                                                            {"separators", Value::none()},
                                                                            {"sort_keys", Value::boolean(false)}});
  JsonStyle style{.ensure_ascii = ensure_ascii.truth(), .sort_keys = sort_keys.truth()};
  Value indent;
  Value pair;
  if (!width.is(Kind::kNone)) {
    indent = indentation(width);
    style.indent = indent.text();
    style.item_separator = ",";
  }
  if (!separators.is(Kind::kNone)) {
    pair = separators.to_list();
    if (pair.length() != 2) separators.refuse_as("two separators");
    style.item_separator = pair.items()[0].text();
    style.key_separator = pair.items()[1].text();
  }
  return to_json_text(input, style);
}

Value filter_trim(const Value& input, const Arguments& arguments) {
  return stripped(to_text(input), arguments.bind({{"chars", Value::none()}})[0], Sides::kBoth);
}

Value filter_reverse(const Value& input) {
  const auto backwards = [](const Value& x) { return slice_of(x, Value::none(), Value::none(), Value::integer(-1)); };
  if (input.is(Kind::kString)) return backwards(input);
  return backwards(input.to_list()).as(input.is(Kind::kGenerator) ? Kind::kList : Kind::kGenerator);
}

Value filter_last(const Value& input) {
  if (input.is(Kind::kGenerator)) input.refuse_as("something with a last item");
  return item_of(input.is(Kind::kString) ? input : input.to_list(), Value::integer(-1));
}

Value filter_abs(const Value& input) {
  return std::signbit(input.number()) ? negated(input) : input.is_whole() ? input.as(Kind::kInteger) : input;
}

}  // namespace

Value call_filter(const Value& input, const Arguments& arguments) {
  using Input = const Value&;
  static const std::unordered_map<std::string_view, Value (*)(Input)> without_arguments{
      {"abs", filter_abs},
      {"capitalize", [](Input x) { return in_case(to_text(x), LetterCase::kCapitalized); }},
      {"count", [](Input x) { return Value::integer(x.length()); }},
      {"e", [](Input x) { return html_escaped(to_text(x)); }},
      {"escape", [](Input x) { return html_escaped(to_text(x)); }},
      {"first", [](Input x) { return item_of(x.to_list(), Value::integer(0)); }},
      {"items", [](Input x) { return (x.is(Kind::kUndefined) ? x.to_list() : pairs_of(x)).as(Kind::kGenerator); }},
      {"last", filter_last},
      {"length", [](Input x) { return Value::integer(x.length()); }},
      {"list", [](Input x) { return x.to_list(); }},
      {"lower", [](Input x) { return in_case(to_text(x), LetterCase::kLower); }},
      {"reverse", filter_reverse},
      {"safe", [](Input x) { return to_text(x).as_markup(true); }},
      {"string", to_text},
      {"title", [](Input x) { return titled_by_filter(to_text(x)); }},
      {"upper", [](Input x) { return in_case(to_text(x), LetterCase::kUpper); }},
  };
  static const std::unordered_map<std::string_view, Value (*)(Input, const Arguments&)> with_arguments{
      {"d", filter_default},       {"default", filter_default}, {"dictsort", filter_dictsort},
      {"float", filter_number},    {"indent", filter_indent},   {"int", filter_number},
      {"join", filter_join},       {"map", filter_map},         {"max", filter_extreme},
      {"min", filter_extreme},     {"reject", filter_select},   {"rejectattr", filter_select},
      {"replace", filter_replace}, {"select", filter_select},   {"selectattr", filter_select},
      {"sort", filter_sort},       {"sum", filter_sum},         {"tojson", filter_tojson},
      {"trim", filter_trim},       {"unique", filter_unique},
  };
  if (const auto filter = with_arguments.find(arguments.callee); filter != with_arguments.end())
    return filter->second(input, arguments);
  const auto filter = without_arguments.find(arguments.callee);
  if (filter == without_arguments.end()) refuse("the filter \"{:.60}\" is not supported", arguments.callee);
  arguments.expect_none();
  return filter->second(input);
}

}  // namespace lockstep::jinja
