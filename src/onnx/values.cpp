#include "onnx/values.h"

#include <algorithm>

#include "lockstep/core/error.h"

namespace lockstep::onnx_export {

std::string Values::add(const char* type, std::vector<std::string> inputs, Attributes attributes, int outputs) {
  Operator& op = description_.operators.emplace_back(
      Operator{.type = type, .inputs = std::move(inputs), .attributes = std::move(attributes)});
  while (std::ssize(op.outputs) < outputs) op.outputs.push_back(unique(path_ + "/" + type));
  return op.outputs.back();
}

std::string Values::integers(Integers values) {
  const Integers shape{std::ssize(values)};
  return add_initializer(path_ + "/integers", shape, std::move(values));
}

std::string Values::number(float value) { return add_initializer(path_ + "/number", {}, std::vector{value}); }

void Values::define_constant(const Value& value, std::string name, std::vector<float> elements) {
  constants_[value.id] = {std::move(name), std::move(elements)};
}

bool Values::has_channels_first(const Value& value) const {
  return names_.contains(value.id) && !names_.at(value.id).channels_first.empty();
}

std::string Values::name_of(const Value& value) {
  Names& names = names_[value.id];
  if (!names.channels_last.empty()) return names.channels_last;
  if (is_constant(value))
    return names.channels_last = add_initializer(constant_name(value), extents_of(value.shape()), constant(value));
  if (names.channels_first.empty()) fail("{} reads a value that ONNX does not have", path_);
  return names.channels_last = add("Transpose", {names.channels_first}, {{"perm", Integers{0, 2, 3, 1}}});
}

std::string Values::channels_first(const Value& value) {
  if (!has_channels_first(value))
    define_channels_first(value, add("Transpose", {name_of(value)}, {{"perm", Integers{0, 3, 1, 2}}}));
  return names_.at(value.id).channels_first;
}

std::string Values::swapped_constant(const Value& value, int64_t rows, int64_t columns, Integers shape) {
  // A weight is read in one way only, however often, so this layout can take the place of the other.
  std::string& name = names_[value.id].channels_first;
  if (name.empty())
    name = add_initializer(constant_name(value), std::move(shape), swapped(constant(value), rows, columns));
  return name;
}

std::string Values::unique(const std::string& name) {
  const int earlier = uses_of_name_[name]++;
  return earlier == 0 ? name : fmt::format("{}_{}", name, earlier);
}

std::string Values::add_initializer(const std::string& name, Integers shape,
                                    std::variant<std::vector<float>, Integers> values) {
  return description_.initializers.emplace_back(Initializer{unique(name), std::move(shape), std::move(values)}).name;
}

std::vector<float> swapped(const std::vector<float>& elements, int64_t rows, int64_t columns, int64_t inner) {
  std::vector<float> result(elements.size());
  for (int64_t cell = 0; cell < std::ssize(elements) / inner; ++cell) {
    const int64_t within = cell % (rows * columns);
    std::copy_n(&elements[cell * inner], inner,
                &result[(cell - within + within % columns * rows + within / columns) * inner]);
  }
  return result;
}

}  // namespace lockstep::onnx_export
