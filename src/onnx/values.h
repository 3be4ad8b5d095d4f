#pragma once

#include "lockstep/graph/graph.h"
#include "onnx/description.h"

namespace lockstep::onnx_export {

/// Adds operators to a Description, and keeps track of what each value of our graph is called there. ONNX convolves
/// images with their channels first, so a value may exist in both layouts; each is made when it is first needed.
/// Weights stay here until they are used, so that they are stored in the layout that their operator wants.
class Values {
 public:
  explicit Values(Description& description) : description_(description) {}

  /// The operators that follow are named after this layer.
  void enter(const std::string& path) { path_ = path; }
  /// Returns the name of the last output.
  std::string add(const char* type, std::vector<std::string> inputs, Attributes attributes = {}, int outputs = 1);
  std::string integers(Integers values);
  std::string number(float value);

  void define(const Value& value, std::string name) { names_[value.id].channels_last = std::move(name); }
  void define_channels_first(const Value& value, std::string name) {
    names_[value.id].channels_first = std::move(name);
  }
  void define_constant(const Value& value, std::string name, std::vector<float> elements);

  bool is_constant(const Value& value) const { return constants_.contains(value.id); }
  const std::vector<float>& constant(const Value& value) const { return constants_.at(value.id).elements; }
  const std::string& constant_name(const Value& value) const { return constants_.at(value.id).name; }
  bool has_channels_first(const Value& value) const;

  /// The value in our layout.
  std::string name_of(const Value& value);
  /// [N, H, W, C] as [N, C, H, W].
  std::string channels_first(const Value& value);
  /// A constant as a tensor of this shape, after two neighbouring groups of its axes have been swapped: see swapped().
  std::string swapped_constant(const Value& value, int64_t rows, int64_t columns, Integers shape);

 private:
  struct Names {
    std::string channels_last;
    std::string channels_first;
  };
  struct Constant {
    std::string name;
    std::vector<float> elements;
  };

  std::string unique(const std::string& name);
  std::string add_initializer(const std::string& name, Integers shape,
                              std::variant<std::vector<float>, Integers> values);

  Description& description_;
  std::string path_;
  std::map<int, Names> names_;
  std::map<int, Constant> constants_;
  std::map<std::string, int> uses_of_name_;
};

/// [outer, rows, columns, inner] -> [outer, columns, rows, inner]
std::vector<float> swapped(const std::vector<float>& elements, int64_t rows, int64_t columns, int64_t inner = 1);

inline Integers extents_of(const Shape& shape) { return {shape.begin(), shape.end()}; }

}  // namespace lockstep::onnx_export
