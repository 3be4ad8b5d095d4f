// The only file that includes cuDNN's frontend, which takes long to compile.

#include "backend/cuda/module/cudnn_graph.h"

#include <cudnn_frontend.h>

#include <cmath>

#include "lockstep/core/error.h"

namespace lockstep::cuda {
namespace {

namespace fe = cudnn_frontend;

using Extents = std::vector<int64_t>;
using GraphTensor = std::shared_ptr<fe::graph::Tensor_attributes>;

void check_cudnn(fe::error_t status) {
  if (status.is_bad()) {
    fail("cuDNN failed: {}; CUDNN_LOGLEVEL_DBG=2 with CUDNN_LOGDEST_DBG=stderr says more", status.get_message());
  }
}

/// A graph whose tensors are numbered by their places among the operands.
class CudnnGraph {
 public:
  CudnnGraph(const CudnnDevice& device, DType dtype) : device_(device), dtype_(dtype) {
    graph_
        ->set_io_data_type(dtype == DType::kBF16  ? fe::DataType_t::BFLOAT16
                           : dtype == DType::kF16 ? fe::DataType_t::HALF
                                                  : fe::DataType_t::FLOAT)
        .set_intermediate_data_type(fe::DataType_t::FLOAT)
        .set_compute_data_type(fe::DataType_t::FLOAT)
        .set_sm_version(device.compute_capability);
  }

  fe::graph::Graph* operator->() const { return graph_.get(); }

  GraphTensor input(int operand, const Extents& extents, const Extents& strides) const {
    return graph_->tensor(fe::graph::Tensor_attributes().set_uid(uid_of(operand)).set_dim(extents).set_stride(strides));
  }

  static void output(const GraphTensor& tensor, int operand, const Extents& extents, const Extents& strides) {
    tensor->set_output(true).set_uid(uid_of(operand)).set_dim(extents).set_stride(strides);
  }

  Candidates suggest(const Options& options, int64_t workspace_bytes) const {
    check_cudnn(graph_->validate());
    if (device_.handle != nullptr) {
      check_cudnn(graph_->build_operation_graph(device_.handle));
    } else {
      const auto properties = std::make_shared<fe::DeviceProperties>();
      check_cudnn(properties->deserialize(device_.description));
      check_cudnn(graph_->set_device_properties(properties).build_operation_graph());
    }
    check_cudnn(graph_->create_execution_plans({fe::HeurMode_t::A, fe::HeurMode_t::FALLBACK}));
    graph_->deselect_numeric_notes(unwanted_arithmetic(options));

    Candidates candidates;
    for (int64_t index = 0; index < graph_->get_execution_plan_count(); ++index) {
      std::string name;  // Such as eng5_k2=1_k14=3: the engine, then its knobs.
      check_cudnn(graph_->get_plan_name_at_index(index, name));
      const auto build = [=, graph = graph_, handle = device_.handle]() -> Engine {
        if (graph->build_plan_at_index(index).is_bad()) return {};
        if (graph->get_workspace_size_plan_at_index(index) > workspace_bytes) return {};
        return [=](const Operands& operands) {
          std::unordered_map<int64_t, void*> addresses;
          for (int operand = 0; operand < std::ssize(operands.tensors); ++operand) {
            addresses[uid_of(operand)] = operands.tensors[operand];
          }
          check_cudnn(graph->execute_plan_at_index(handle, addresses, operands.workspace, index));
        };
      };
      candidates.push_back({"cuDNN's " + name.substr(0, name.find('_')), build});
    }
    return candidates;
  }

 private:
  /// The frontend numbers its own tensors from 1.
  static int64_t uid_of(int operand) { return 1000 + operand; }

  std::vector<fe::NumericalNote_t> unwanted_arithmetic(const Options& options) const {
    using Note = fe::NumericalNote_t;
    std::vector notes{Note::DOWN_CONVERT_INPUTS, Note::REDUCED_PRECISION_REDUCTION, Note::FFT, Note::WINOGRAD};
    if (options.deterministic) notes.push_back(Note::NONDETERMINISTIC);
    if (dtype_ == DType::kF32 && !options.tf32) notes.push_back(Note::TENSOR_CORE);
    return notes;
  }

  const CudnnDevice& device_;
  DType dtype_;
  std::shared_ptr<fe::graph::Graph> graph_ = std::make_shared<fe::graph::Graph>();
};

template <class Attributes>
Attributes sliding(const ops::Window& window) {
  Attributes attributes;
  attributes.set_padding({window.padding, window.padding})
      .set_stride({window.stride, window.stride})
      .set_dilation({1, 1});
  return attributes;
}

template <class Attributes>
Attributes attending(const CudnnGraph& graph, const AttentionLayout& layout) {
  Attributes attributes;
  attributes.set_attn_scale(1 / std::sqrt(static_cast<float>(layout.geometry.depth)));
  if (layout.options.causal) attributes.set_causal_mask(true);
  if (layout.geometry.window > 0) attributes.set_sliding_window_length(static_cast<int>(layout.geometry.window));
  if (layout.has(ops::Attention::kLengths)) {
    const auto lengths = [&](int operand) {
      GraphTensor tensor = graph.input(operand, {layout.piece.samples, 1, 1, 1}, {1, 1, 1, 1});
      tensor->set_data_type(fe::DataType_t::INT32);
      return tensor;
    };
    attributes.set_padding_mask(true).set_seq_len_q(lengths(kQueryLengths)).set_seq_len_kv(lengths(kKeyLengths));
  }
  if (layout.options.dropout > 0) {
    const Extents scalar{1, 1, 1, 1};
    const GraphTensor seed = graph.input(kSeed, scalar, scalar);
    const GraphTensor offset = graph.input(kOffset, scalar, scalar);
    for (const GraphTensor& number : {seed, offset}) number->set_data_type(fe::DataType_t::INT64);
    attributes.set_dropout(layout.options.dropout, seed, offset);
  }
  return attributes;
}

}  // namespace

Candidates suggest_cudnn(const CudnnDevice& device, const Options& options, const ConvolutionLayout& layout) {
  using enum ConvolutionLayout::Role;
  const CudnnGraph graph(device, layout.operands[kX].padded.dtype);
  // cuDNN names the axes N, C, H, W, wherever they lie.
  const auto extents = [&](int role) -> Extents {
    const Shape& nhwc = layout.operands[role].padded.shape;
    return {nhwc[0], nhwc[3], nhwc[1], nhwc[2]};
  };
  const auto strides = [&](int role) -> Extents {
    const Shape& nhwc = layout.operands[role].padded.shape;
    return {nhwc[1] * nhwc[2] * nhwc[3], 1, nhwc[2] * nhwc[3], nhwc[3]};
  };
  const auto input = [&](int role) { return graph.input(role, extents(role), strides(role)); };

  const GraphTensor first = input(layout.left());
  const GraphTensor second = input(layout.right());
  GraphTensor result;
  if (layout.result == kY) {
    result = graph->conv_fprop(first, second, sliding<fe::graph::Conv_fprop_attributes>(layout.window));
  } else if (layout.result == kX) {
    result = graph->conv_dgrad(first, second, sliding<fe::graph::Conv_dgrad_attributes>(layout.window));
  } else {
    result = graph->conv_wgrad(first, second, sliding<fe::graph::Conv_wgrad_attributes>(layout.window));
  }
  CudnnGraph::output(result, layout.result, extents(layout.result), strides(layout.result));
  return graph.suggest(options, layout.engine_bytes);
}

Candidates suggest_cudnn(const CudnnDevice& device, const Options& options, const AttentionLayout& layout) {
  const CudnnGraph graph(device, layout.dtype());
  const formulas::AttentionGeometry& geometry = layout.piece;
  // cuDNN names the axes N, heads, tokens, D. In memory, a token's heads lie side by side in a row of `width`.
  const auto strides = [&](int64_t tokens, int64_t width) -> Extents {
    return {tokens * width, geometry.depth, width, 1};
  };
  const Extents extents{geometry.samples, geometry.heads, geometry.queries, geometry.depth};
  const Extents kv_extents{geometry.samples, geometry.kv_heads, geometry.keys, geometry.depth};
  const Extents in_q = strides(geometry.queries, layout.query_stride());
  const Extents in_kv = strides(geometry.keys, layout.key_stride());
  const Extents in_y = strides(geometry.queries, layout.geometry.heads * geometry.depth);
  const Extents queries{geometry.samples, geometry.heads, geometry.queries, 1};
  const Extents in_statistics{geometry.heads * geometry.queries, geometry.queries, 1, 1};
  // A piece's statistics start at some head's row, which is aligned to a pack only if the rows are whole packs.
  const bool starts_at_a_pack = layout.pieces() == 1 || f32({geometry.queries}).bytes() % kPackBytes == 0;
  const int64_t statistics_alignment = starts_at_a_pack ? kPackBytes : size_of(DType::kF32);

  const GraphTensor q = graph.input(kQ, extents, in_q);
  const GraphTensor k = graph.input(kK, kv_extents, in_kv);
  const GraphTensor v = graph.input(kV, kv_extents, in_kv);
  if (!layout.backward) {
    const auto [o, statistics] =
        graph->sdpa(q, k, v, attending<fe::graph::SDPA_attributes>(graph, layout).set_generate_stats(true));
    CudnnGraph::output(o, kO, extents, in_y);
    CudnnGraph::output(statistics, kStatistics, queries, in_statistics);
    statistics->set_data_type(fe::DataType_t::FLOAT).set_alignment(statistics_alignment);
  } else {
    const GraphTensor o = graph.input(kO, extents, in_y);
    const GraphTensor dy = graph.input(kDo, extents, in_y);
    const GraphTensor statistics = graph.input(kStatistics, queries, in_statistics);
    statistics->set_data_type(fe::DataType_t::FLOAT).set_alignment(statistics_alignment);
    const auto [dq, dk, dv] = graph->sdpa_backward(q, k, v, o, dy, statistics,
                                                   attending<fe::graph::SDPA_backward_attributes>(graph, layout)
                                                       .set_deterministic_algorithm(options.deterministic));
    CudnnGraph::output(dq, kDq, extents, in_q);
    CudnnGraph::output(dk, kDk, kv_extents, in_kv);
    CudnnGraph::output(dv, kDv, kv_extents, in_kv);
  }
  return graph.suggest(options, layout.engine_bytes);
}

}  // namespace lockstep::cuda
