#pragma once

#include <array>
#include <ctime>
#include <deque>
#include <optional>

#include "jinja/value.h"

/// The filters, tests, methods and functions that a template can call. Each call refuses a name that it lacks.
namespace lockstep::jinja {

struct Parameter {
  std::string_view name;
  std::optional<Value> otherwise;  ///< Empty if the argument is required.
};

struct Arguments {
  std::string_view callee;
  std::vector<Value> positional;
  std::vector<std::pair<Value, Value>> named;

  /// One value for each parameter, as Python would match them.
  template <std::size_t Count>
  std::array<Value, Count> bind(const Parameter (&parameters)[Count]) const {  // NOLINT(modernize-avoid-c-arrays)
    std::array<Value, Count> values;
    bind(parameters, values);
    return values;
  }
  void bind(std::span<const Parameter> parameters, std::span<Value> values) const;
  /// Refuses a name that is already given, and more than kMostArguments.
  void add_named(const Value& name, Value value);
  void expect_none() const { bind({}, {}); }
  /// The call of the filter or test that the positional argument `index` names, with the arguments after it.
  Arguments call_named_at(std::size_t index) const;
};

Value call_filter(const Value& input, const Arguments& arguments);
bool call_test(const Value& input, const Arguments& arguments);

/// Empty if Python's type has no such method. A method that would change its object is undefined, as in the sandbox.
std::optional<Value> method_of(const Value& object, std::string_view name);
Value call_method(const Value& self, const Arguments& arguments);

/// The global functions, with their state for one rendering.
class Functions {
 public:
  explicit Functions(const std::tm& now) : now_(now) {}

  static bool has(std::string_view name);
  Value call(const Arguments& arguments);

 private:
  std::tm now_;
  std::deque<Storage> namespaces_;
};

}  // namespace lockstep::jinja
