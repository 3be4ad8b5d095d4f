#include <algorithm>

#include "jinja/builtins.h"
#include "jinja/operators.h"
#include "jinja/printing.h"
#include "jinja/strings.h"
#include "lockstep/core/error.h"

namespace lockstep::jinja {
namespace {

// All of Python's names are listed, supported or not, because a method is defined and true even where it is not called.
constexpr auto kStringMethods = std::to_array<std::string_view>(
    {"capitalize", "casefold",     "center",       "count",   "encode",     "endswith",    "expandtabs",
     "find",       "format",       "format_map",   "index",   "isalnum",    "isalpha",     "isascii",
     "isdecimal",  "isdigit",      "isidentifier", "islower", "isnumeric",  "isprintable", "isspace",
     "istitle",    "isupper",      "join",         "ljust",   "lower",      "lstrip",      "maketrans",
     "partition",  "removeprefix", "removesuffix", "replace", "rfind",      "rindex",      "rjust",
     "rpartition", "rsplit",       "rstrip",       "split",   "splitlines", "startswith",  "strip",
     "swapcase",   "title",        "translate",    "upper",   "zfill"});
constexpr auto kDictMethods = std::to_array<std::string_view>({"copy", "fromkeys", "get", "items", "keys", "values"});
constexpr auto kDictChangers = std::to_array<std::string_view>({"clear", "pop", "popitem", "setdefault", "update"});
constexpr auto kSequenceMethods = std::to_array<std::string_view>({"count", "index"});

[[noreturn]] void refuse_method(const Value& self, std::string_view name) {
  refuse("the method \"{}\" of {} is not supported", name, self.described());
}

Value has_affix(std::string_view text, const Value& wanted, bool at_start) {
  const std::span<const Value> affixes = wanted.is(Kind::kTuple) ? wanted.items() : std::span(&wanted, 1);
  return Value::boolean(std::ranges::any_of(affixes, [&](const Value& affix) {
    Budget::spend_on_bytes(affix.text().size());
    return at_start ? text.starts_with(affix.text()) : text.ends_with(affix.text());
  }));
}

/// Python's str.format(), for the fields {}, {0} and {name}.
Value filled_in(std::string_view format, const Arguments& arguments) {
  Storage out;
  for (std::size_t next = 0;;) {
    const std::size_t brace = std::min(format.find_first_of("{}"), format.size());
    out.append(format.substr(0, brace));
    format.remove_prefix(brace);
    if (format.empty()) return Value::string(std::move(out));
    if (format.starts_with("{{") || format.starts_with("}}")) {
      out.append(format.substr(0, 1));
      format.remove_prefix(2);
      continue;
    }
    const std::size_t end = format.find('}');
    if (end == 0 || end == std::string_view::npos) refuse("a format has a single \"{}\"", format[0]);
    const std::string_view field = format.substr(1, end - 1);
    const Value* value = nullptr;
    for (std::size_t index = 0; index < arguments.positional.size(); ++index) {
      if (field.empty() ? index == next : field == std::to_string(index)) value = &arguments.positional[index];
    }
    for (const auto& [name, named] : arguments.named) {
      if (equal(name, Value::borrowed(field))) value = &named;
    }
    if (value == nullptr) refuse("the format field {{{:.60}}} names no argument, or is not supported", field);
    Budget::spend(std::ssize(arguments.positional));
    print(*value, out);
    next += field.empty() ? 1 : 0;
    format.remove_prefix(end + 1);
  }
}

Value call_string_method(const Value& self, const Arguments& arguments) {
  const std::string_view name = arguments.callee;
  const std::string_view text = self.text();
  if (name == "startswith" || name == "endswith")
    return has_affix(text, arguments.bind({{"affix"}})[0], name == "startswith");
  if (name == "strip" || name == "lstrip" || name == "rstrip") {
    const Sides sides = name == "strip" ? Sides::kBoth : name == "lstrip" ? Sides::kLeft : Sides::kRight;
    return stripped(self, arguments.bind({{"chars", Value::none()}})[0], sides);
  }
  if (name == "split") {
    const auto [separator, limit] = arguments.bind({{"sep", Value::none()}, {"maxsplit", Value::integer(-1)}});
    return split_text(self, separator, limit.whole());
  }
  if (name == "find") {
    const std::size_t at = find_text(text, arguments.bind({{"sub"}})[0].text());
    return Value::integer(at == std::string_view::npos ? -1 : self.part(text.substr(0, at)).length());
  }
  if (name == "count") {
    const auto [part] = arguments.bind({{"sub"}});
    return Value::integer(part.text().empty() ? self.length() + 1 : split_text(self, part, -1).length() - 1);
  }
  if (name == "lower" || name == "upper" || name == "capitalize" || name == "splitlines") {
    arguments.expect_none();
    if (name == "splitlines") return split_lines(self);
    return in_case(self, name == "lower"   ? LetterCase::kLower
                         : name == "upper" ? LetterCase::kUpper
                                           : LetterCase::kCapitalized);
  }
  if (self.is_markup()) refuse(R"(the method "{}" after the filter "safe" is not supported)", name);
  if (name == "format") return filled_in(text, arguments);
  if (name == "title") {
    arguments.expect_none();
    return titled_by_method(self);
  }
  if (name == "replace") {
    const auto [old, replacement, limit] = arguments.bind({{"old"}, {"new"}, {"count", Value::integer(-1)}});
    return replaced(self, old.text(), replacement.text(), limit.whole());
  }
  if (name != "join") refuse_method(self, name);
  const Value parts = arguments.bind({{"iterable"}})[0].to_list();
  Storage out;
  for (const Value& part : parts.items()) {
    if (&part != parts.items().data()) out.append(text);
    out.append(part.text());
  }
  return Value::string(std::move(out));
}

Value call_dict_method(const Value& self, const Arguments& arguments) {
  const std::string_view name = arguments.callee;
  if (name == "get") {
    const auto [key, otherwise] = arguments.bind({{"key"}, {"default", Value::none()}});
    const Value* found = self.storage().find(as_key(key));
    return found != nullptr ? *found : otherwise;
  }
  if (name != "items" && name != "keys" && name != "values") refuse_method(self, name);
  arguments.expect_none();
  if (name == "items") return pairs_of(self).as(Kind::kView);
  if (name == "keys") return self.to_list().as(Kind::kView);
  Storage values;
  for (std::size_t index = 1; index < self.items().size(); index += 2) values.push(self.items()[index]);
  return Value::of(Kind::kView, std::move(values));
}

}  // namespace

std::optional<Value> method_of(const Value& object, std::string_view name) {
  std::span<const std::string_view> names;
  if (object.is(Kind::kString)) names = kStringMethods;
  if (object.is_indexed()) names = kSequenceMethods;
  if (object.is(Kind::kDict)) {
    const auto* changer = std::ranges::find(kDictChangers, name);
    if (changer != kDictChangers.end()) return Value::undefined(Value::borrowed(*changer));
    names = kDictMethods;
  }
  const auto found = std::ranges::find(names, name);
  return found == names.end() ? std::nullopt : std::optional(Value::method(object, *found));
}

Value call_method(const Value& self, const Arguments& arguments) {
  if (self.is(Kind::kString)) return call_string_method(self, arguments);
  if (self.is(Kind::kDict)) return call_dict_method(self, arguments);
  refuse_method(self, arguments.callee);
}

}  // namespace lockstep::jinja
