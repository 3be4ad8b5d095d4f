#include <onnx/checker.h>
#include <onnx/shape_inference/implementation.h>

#include <cerrno>
#include <cstring>

#include "onnx/description.h"

namespace lockstep::onnx_export {
namespace {

void describe(const Port& port, onnx::ValueInfoProto& value) {
  value.set_name(port.name);
  auto& type = *value.mutable_type()->mutable_tensor_type();
  type.set_elem_type(onnx::TensorProto::FLOAT);
  type.mutable_shape()->add_dim()->set_dim_param("batch");
  for (const std::int64_t extent : port.sample_shape) type.mutable_shape()->add_dim()->set_dim_value(extent);
}

void describe(const Operator& op, onnx::NodeProto& node) {
  node.set_op_type(op.type);
  node.set_name(op.outputs.front());
  for (const std::string& name : op.inputs) node.add_input(name);
  for (const std::string& name : op.outputs) node.add_output(name);
  for (const auto& [name, value] : op.attributes) {
    onnx::AttributeProto& attribute = *node.add_attribute();
    attribute.set_name(name);
    if (const auto* whole = std::get_if<std::int64_t>(&value)) {
      attribute.set_type(onnx::AttributeProto::INT);
      attribute.set_i(*whole);
    } else if (const auto* real = std::get_if<float>(&value)) {
      attribute.set_type(onnx::AttributeProto::FLOAT);
      attribute.set_f(*real);
    } else {
      attribute.set_type(onnx::AttributeProto::INTS);
      for (const std::int64_t each : std::get<Integers>(value)) attribute.add_ints(each);
    }
  }
}

void describe(const Initializer& initializer, onnx::TensorProto& tensor) {
  tensor.set_name(initializer.name);
  for (const std::int64_t extent : initializer.shape) tensor.add_dims(extent);
  tensor.set_data_type(std::holds_alternative<Integers>(initializer.values) ? onnx::TensorProto::INT64
                                                                            : onnx::TensorProto::FLOAT);
  std::visit([&](const auto& values) { tensor.set_raw_data(values.data(), values.size() * sizeof(values[0])); },
             initializer.values);
}

onnx::ModelProto model_of(const Description& description) {
  constexpr int kFormatOfTheOperatorSet = 8;
  onnx::ModelProto model;
  model.set_ir_version(kFormatOfTheOperatorSet);
  model.add_opset_import()->set_version(kOperatorSet);
  model.set_producer_name("lockstep");
  for (const auto& [key, value] : description.metadata) {
    onnx::StringStringEntryProto& entry = *model.add_metadata_props();
    entry.set_key(key);
    entry.set_value(value);
  }
  onnx::GraphProto& graph = *model.mutable_graph();
  graph.set_name("classifier");
  describe(description.input, *graph.add_input());
  describe(description.output, *graph.add_output());
  for (const Operator& op : description.operators) describe(op, *graph.add_node());
  for (const Initializer& initializer : description.initializers) describe(initializer, *graph.add_initializer());
  return model;
}

}  // namespace
}  // namespace lockstep::onnx_export

bool lockstep_write_onnx_1(const lockstep::onnx_export::Description* description, int descriptor, std::string* error) {
  try {
    onnx::ModelProto model = lockstep::onnx_export::model_of(*description);
    onnx::checker::check_model(model);
    onnx::shape_inference::InferShapes(model, onnx::OpSchemaRegistry::Instance(),
                                       onnx::ShapeInferenceOptions(/*check_type_val=*/true, /*strict_mode_val=*/1));
    model.mutable_graph()->clear_value_info();
    if (model.SerializeToFileDescriptor(descriptor)) return true;
    *error = std::strerror(errno);
  } catch (const std::exception& cause) {
    *error = cause.what();
  }
  return false;
}
