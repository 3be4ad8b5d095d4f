#include "hub/names.h"

namespace lockstep::hub {
namespace {

using TensorLayout = HubForm::TensorPair::Layout;

/// Finds the form's row for our tensor name, with `theirs` expanded to the full name, or empty if no row matches.
HubForm::TensorPair translate(const std::string& ours, const HubForm& form) {
  for (HubForm::TensorPair row : form.tensors) {
    if (const std::size_t place = row.ours.find('#'); place < ours.size()) {
      const std::string number = ours.substr(place, ours.find_first_not_of("0123456789", place) - place);
      row.ours.replace(place, 1, number);
      row.theirs.replace(row.theirs.find('#'), 1, number);
    }
    if (ours == row.ours) return row;
    if (!ours.starts_with(row.ours + ".")) continue;
    const std::string rest = ours.substr(row.ours.size());
    row.theirs += rest == ".gain" ? ".weight" : rest == ".running_variance" ? ".running_var" : rest;
    return row;
  }
  return {};
}

std::vector<std::string> expand_braces(const std::string& name) {
  std::vector<std::string> names = names_in_braces(name);
  if (names.empty()) return {name};
  for (std::string& each : names) each = name.substr(0, name.find('{')).append(each).append(name, name.find('}') + 1);
  return names;
}

bool is_transposed(const State& ours, const HubForm& form) {
  return ours.logical_shape.rank() == 2 && !ours.traits.low_rank &&
         translate(ours.name, form).layout == TensorLayout::kTransposed;
}

Shape foreign_shape(const Shape& shape, TensorLayout layout) {
  if (shape.rank() == 4) return {shape[0], shape[3], shape[1], shape[2]};
  if (layout == TensorLayout::kTransposed && shape.rank() == 2) return {shape[1], shape[0]};
  return layout == TensorLayout::kWithBatchAxis ? shape.prepended(1) : shape;
}

/// [batch, rows, columns] -> [batch, columns, rows]
std::vector<float> transpose(const std::vector<float>& values, int64_t rows, int64_t columns) {
  std::vector<float> transposed(values.size());
  constexpr int64_t kRowsAtOnce = 16;  // 16 floats fill a cache line of the result.
  for (int64_t start = 0; start < std::ssize(values); start += rows * columns) {
    for (int64_t top = 0; top < rows; top += kRowsAtOnce) {
      for (int64_t column = 0; column < columns; ++column) {
        for (int64_t row = top; row < std::min(top + kRowsAtOnce, rows); ++row) {
          transposed[start + column * rows + row] = values[start + row * columns + column];
        }
      }
    }
  }
  return transposed;
}

}  // namespace

std::string foreign_name(const std::string& ours, const HubForm& form) { return translate(ours, form).theirs; }

std::string adapted_module(const State& adapter, const HubForm& form) {
  const Traits::LowRank& low_rank = adapter.traits.low_rank.value();
  const std::string weight = expand_braces(foreign_name(low_rank.weight, form)).at(low_rank.part);
  return weight.substr(0, weight.rfind('.'));
}

std::vector<ForeignTensor> foreign_tensors(const State& ours, const HubForm& form) {
  if (const auto& low_rank = ours.traits.low_rank)
    return {{adapted_module(ours, form) + (low_rank->is_a ? kLoraA : kLoraB), ours.logical_shape}};
  const HubForm::TensorPair row = translate(ours.name, form);
  const std::vector<std::string> names = expand_braces(row.theirs.empty() ? ours.name : row.theirs);
  const Shape& shape = ours.logical_shape;
  std::vector<ForeignTensor> parts;
  for (const std::string& name : names) {
    const bool has_own_rows = ours.traits.parts.size() == names.size();
    const int64_t rows = has_own_rows ? ours.traits.parts[parts.size()] : shape[0] / std::ssize(names);
    parts.push_back({name, foreign_shape(shape.without_front().prepended(rows), row.layout)});
  }
  return parts;
}

std::vector<float> to_foreign_order(std::vector<float> values, const State& ours, const HubForm& form) {
  const Shape& shape = ours.logical_shape;
  if (is_transposed(ours, form)) return transpose(values, shape[0], shape[1]);
  return shape.rank() == 4 ? transpose(values, shape[1] * shape[2], shape[3]) : std::move(values);
}

std::vector<float> from_foreign_order(std::vector<float> values, const State& ours, const HubForm& form) {
  const Shape& shape = ours.logical_shape;
  if (is_transposed(ours, form)) return transpose(values, shape[1], shape[0]);
  return shape.rank() == 4 ? transpose(values, shape[3], shape[1] * shape[2]) : std::move(values);
}

}  // namespace lockstep::hub
