#include "lockstep/jinja/template.h"

#include <nlohmann/json.hpp>

#include <algorithm>

#include "jinja/analysis.h"
#include "jinja/interpreter.h"
#include "jinja/parser.h"
#include "lockstep/core/error.h"
#include "lockstep/core/units.h"

namespace lockstep::jinja {
namespace {

/// The size of a rendering's input, with which its limits grow.
struct InputSize {
  int64_t values = 0;
  int64_t bytes = 0;
  int64_t longest = 0;  ///< The most items in one list or dictionary.

  void add(const Json& json, int depth) {
    ++values;
    if (json.is_string()) bytes += std::ssize(json.get_ref<const std::string&>());
    if (!json.is_structured()) return;
    Level::check(depth + 1, kDeepestValue, "the input's lists and dictionaries");
    longest = std::max(longest, static_cast<int64_t>(json.size()));
    for (auto item = json.begin(); item != json.end(); ++item) {
      if (json.is_object()) bytes += std::ssize(item.key());
      add(*item, depth + 1);
    }
  }

  /// Some templates search all messages for each message, so the limit has a square, up to a list of 5,000.
  int64_t step_limit() const {
    const int64_t side = std::min<int64_t>(longest, 5000);
    return 2'000'000 + 1000 * values + 50 * bytes + 100 * side * side;
  }
  int64_t byte_limit() const { return 16 * kMebibyte + 1024 * values + 64 * bytes; }
};

/// The strings stay in the JSON.
Value value_of(const Json& json) {
  if (json.is_string()) return Value::borrowed(json.get_ref<const std::string&>());
  if (json.is_boolean()) return Value::boolean(json.get<bool>());
  if (json.is_number_float()) return Value::real(json.get<double>());
  if (json.is_number()) {
    const auto number = json.get<int64_t>();
    return Value::integer(number).as(json.is_number_unsigned() && number < 0 ? Kind::kHugeInteger : Kind::kInteger);
  }
  if (!json.is_structured()) return Value::none();
  Storage items;
  for (auto item = json.begin(); item != json.end(); ++item) {
    if (json.is_object()) items.push(Value::borrowed(item.key()));
    items.push(value_of(*item));
  }
  return Value::of(json.is_object() ? Kind::kDict : Kind::kList, std::move(items));
}

/// Runs action(line). An error gets the name in front, and the line unless that is still 0.
template <class Action>
auto at_line_of(const std::string& name, const Action& action) {
  int line = 0;
  try {
    return action(line);
  } catch (Error& error) {
    error.put_in_front(line == 0 ? name : fmt::format("{}: line {}", name, line));
    throw;
  }
}

}  // namespace

Template::Template(std::string_view source, std::string name) : name_(std::move(name)) {
  constexpr int64_t kLongestSource = kMebibyte / 4;
  tree_ = at_line_of(name_, [&](int& line) {
    if (std::ssize(source) > kLongestSource)
      refuse("a template may have {}, and this has {}", format_bytes(kLongestSource),
             count_of(std::ssize(source), "byte"));
    line = 1;
    const auto tree = std::make_shared<Tree>(parse(source, line));
    analyse(*tree, line);
    return std::shared_ptr<const Tree>(tree);
  });
}

Rendered Template::render(const Json& variables, const std::tm& now) const {
  return at_line_of(name_, [&](int& line) {
    if (!variables.is_object()) refuse("the variables must be an object, got {}", variables.type_name());
    InputSize size;
    size.add(variables, 0);
    const Budget budget(size.step_limit(), size.byte_limit());
    return interpret(*tree_, value_of(variables), now, line);
  });
}

bool Template::marks_generation() const { return tree_->marks_generation; }

bool Template::reads_clock() const { return tree_->reads_clock; }

}  // namespace lockstep::jinja
