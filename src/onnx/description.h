#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <variant>
#include <vector>

/// An ONNX model in plain types: the interface of liblockstep_onnx.so, which holds all that needs the ONNX library.
namespace lockstep::onnx_export {

/// The first version of ONNX's operators that has LayerNormalization.
constexpr int kOperatorSet = 17;

using Integers = std::vector<std::int64_t>;
using Attributes = std::map<std::string, std::variant<std::int64_t, float, Integers>>;

struct Operator {
  std::string type;
  std::vector<std::string> inputs;
  std::vector<std::string> outputs;
  Attributes attributes;
};

struct Initializer {
  std::string name;
  Integers shape;
  std::variant<std::vector<float>, Integers> values;
};

/// An f32 input or output. Its first axis is the batch, of any size, and is not in `sample_shape`.
struct Port {
  std::string name;
  Integers sample_shape;
};

struct Description {
  Port input;
  Port output;
  std::vector<Operator> operators;
  std::vector<Initializer> initializers;
  std::map<std::string, std::string> metadata;
};

}  // namespace lockstep::onnx_export

/// Checks the model, and writes it to an open file. Returns false with the cause in `error`. The number in the name is
/// an ABI version: raise it when this file changes.
extern "C" bool lockstep_write_onnx_1(const lockstep::onnx_export::Description* description, int descriptor,
                                      std::string* error);
