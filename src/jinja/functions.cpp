#include "jinja/builtins.h"
#include "jinja/operators.h"
#include "jinja/printing.h"
#include "lockstep/core/error.h"
#include "lockstep/core/units.h"
#include "lockstep/jinja/template.h"

namespace lockstep::jinja {
namespace {

Value call_range(const Arguments& arguments) {
  constexpr int64_t kLongestRange = 100'000;  // The limit of Jinja's sandbox.
  const auto [start, stop, step] = arguments.bind({{"start"}, {"stop", Value()}, {"step", Value::integer(1)}});
  const bool from_zero = arguments.positional.size() == 1;
  const int64_t end = (from_zero ? start : stop).whole();
  const int64_t stride = step.whole();
  if (stride == 0) refuse("a range's step cannot be zero");
  int64_t number = from_zero ? 0 : start.whole();
  if ((static_cast<long double>(end) - number) / stride > kLongestRange)
    refuse("a range has more than {} numbers", format_count(kLongestRange));
  Storage numbers;
  while (stride > 0 ? number < end : number > end) {
    numbers.push(Value::integer(number));
    if (__builtin_add_overflow(number, stride, &number)) break;
  }
  return Value::of(Kind::kRange, std::move(numbers));
}

Storage entries_from(const Arguments& arguments) {
  if (arguments.positional.size() > 1) refuse("\"{}\" takes at most 1 argument without a name", arguments.callee);
  Storage entries;
  for (const Value& given : arguments.positional) {
    if (given.is(Kind::kUndefined)) given.refuse_as("a dictionary");
    const Value pairs = given.is(Kind::kDict) ? pairs_of(given) : given.to_list();
    for (const Value& item : pairs.items()) {
      const Value pair = item.to_list();
      if (pair.length() != 2) item.refuse_as("a key and a value");
      entries.put(as_key(pair.items()[0]), pair.items()[1]);
    }
  }
  for (const auto& [name, value] : arguments.named) entries.put(name, value);
  return entries;
}

Value formatted_time(std::string_view format, const std::tm& now) {
  Budget::spend(std::ssize(format) + 100);
  // The leading space tells an empty result from one that does not fit. Python's time has a fraction, and no zone.
  std::string plain = " ";
  while (!format.empty()) {
    const std::string_view field = format.substr(0, format[0] == '%' ? 2 : 1);
    plain += field == "%f" ? "000000" : field == "%z" || field == "%Z" ? "" : field;
    format.remove_prefix(field.size());
  }
  std::array<char, 1024> buffer{};
  const std::size_t size = std::strftime(buffer.data(), buffer.size(), plain.c_str(), &now);
  if (size == 0) refuse("strftime_now gives more than {} bytes", buffer.size() - 2);
  return Value::string(std::string_view(buffer.data() + 1, size - 1));
}

}  // namespace

bool Functions::has(std::string_view name) {
  return name == "range" || name == "dict" || name == "namespace" || name == "raise_exception" ||
         name == "strftime_now" || name == "cycler" || name == "joiner" || name == "lipsum";
}

Value Functions::call(const Arguments& arguments) {
  const std::string_view name = arguments.callee;
  if (name == "range") return call_range(arguments);
  if (name == "dict") return Value::of(Kind::kDict, entries_from(arguments));
  if (name == "namespace") {
    Storage& attributes = namespaces_.emplace_back(entries_from(arguments));
    attributes.hold_self();
    return Value::space(attributes);
  }
  if (name == "raise_exception") throw Rejection(std::string(to_text(arguments.bind({{"message"}})[0]).text()));
  if (name == "strftime_now") return formatted_time(arguments.bind({{"format"}})[0].text(), now_);
  refuse("the function \"{}\" is not supported", name);
}

}  // namespace lockstep::jinja
