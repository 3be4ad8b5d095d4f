// Whole models against PyTorch. scripts/peers/make_expected.py made the expected values, and describes them.

#include <algorithm>
#include <cmath>
#include <cstring>

#include "lockstep/data/search_graphs.h"
#include "lockstep/formats/safetensors.h"
#include "lockstep/optim/optimizer.h"
#include "train/rig.h"

namespace lockstep::test {
namespace {

std::uint32_t key_of(const std::string& name) {
  std::uint32_t key = 0;
  for (const unsigned char letter : name) key = key * 31 + letter;
  return key;
}

/// The script's numbers().
double number(std::uint32_t key, int64_t index) {
  std::uint32_t bits = key + index;
  for (int round = 0; round < 3; ++round) bits = (bits ^ (bits >> 16U)) * 0x45D9F3BU;
  return (bits >> 8U) * 0x1p-24;
}

std::vector<float> initial_value(const State& state) {
  const Shape& shape = state.logical_shape;
  const int64_t fan_in = shape.elements() / shape[0];
  const bool near_half = state.name.ends_with("gain") || state.name.ends_with("variance");
  const double divisor = shape.rank() > 1 ? std::sqrt(fan_in) : (near_half ? 4 : 8);
  std::vector<float> values(shape.elements());
  const std::uint32_t key = key_of(state.name);
  for (int64_t index = 0; index < shape.elements(); ++index) {
    values[index] = static_cast<float>((2 * number(key, index) - 1) / divisor + (near_half ? 0.5 : 0));
  }
  return values;
}

/// One of the script's make_graphs(), [nodes, columns].
std::vector<float> script_graph(int64_t index, const Shape& shape) {
  const auto cell = [&](int64_t node, int64_t column) {
    return number(key_of("inputs"), (index * shape[0] + node) * shape[1] + column);
  };
  std::vector<float> table;
  for (int64_t node = 0; node < shape[0]; ++node) {
    for (int64_t column = 0; column < shape[1]; ++column) {
      const int64_t other = column % (2 + shape[0]) - 2;
      const bool is_kept = other < 0 || other == node || cell(std::min(node, other), 2 + std::max(node, other)) < 0.5;
      const double value = column == 2 + other && other >= 0 ? 1 : cell(node, column);
      table.push_back(is_kept ? static_cast<float>(value) : 0);
    }
  }
  return table;
}

/// Cuts the script's table into a graph's fields. Its rows have the features, the edges, and each level's two hints.
void write_script_graph(int64_t index, const Sample& sample) {
  const int64_t nodes = std::ssize(sample.get<std::int32_t>(field::kLabels));
  const int64_t levels = std::ssize(sample.get<float>(field::kReached)) / (2 * nodes);
  const std::vector<float> table = script_graph(index, {nodes, (1 + levels) * (2 + nodes)});
  const float* cell = table.data();
  const auto take = [&](const char* name, int64_t row, int64_t count) {
    std::copy_n(cell, count, &sample.get<float>(name)[row * count]);
    cell += count;
  };
  for (int64_t node = 0; node < nodes; ++node) {
    take(field::kFeatures, node, 2);
    take(field::kEdges, node, nodes);
    for (int64_t level = 0; level < levels; ++level) {
      take(field::kReached, level * nodes + node, 2);
      take(field::kParents, level * nodes + node, nodes);
    }
  }
  std::ranges::fill(sample.get<std::int32_t>(field::kLabels), 0);
}

/// The script's batch, as a data set of one batch.
class ScriptBatch final : public Dataset {
 public:
  explicit ScriptBatch(const Task& task) : task_(task) {}

  int64_t size() const override { return task_.config.train.batch_size; }

  int64_t length(int64_t /*index*/) const override {
    return task_.data.layout.type_of(field::kLabels).shape.elements();
  }

  void read(int64_t index, const Sample& sample) const override {
    const Field& first = task_.data.layout.fields.front();
    if (first.name == field::kFeatures) return write_script_graph(index, sample);
    const TensorType& type = first.type;
    const std::span input = sample.bytes(first.name);
    const std::span labels = sample.get<std::int32_t>(field::kLabels);
    const auto classes = static_cast<double>(task_.data.classes);
    for (int64_t at = 0; at < type.shape.elements(); ++at) {
      const double uniform = number(key_of("inputs"), index * type.shape.elements() + at);
      const auto value = static_cast<std::int32_t>(uniform * (type.dtype == DType::kU8 ? 256 : classes));
      std::memcpy(&input[at * size_of(type.dtype)], &value, size_of(type.dtype));
    }
    for (int64_t at = 0; at < std::ssize(labels); ++at) {
      labels[at] = static_cast<std::int32_t>(number(key_of("labels"), index * std::ssize(labels) + at) * classes);
    }

    const auto* text = task_.config.model->as<TextModel>();
    if (text == nullptr || !task_.config.keys.contains("model.attention") || index == 0) return;
    const auto pad = [&](std::span<std::byte> row, const std::string& name) {
      const auto length = 1 + static_cast<int64_t>(number(key_of(name), index) * static_cast<double>(text->context));
      std::ranges::fill(row.subspan(length * sizeof(Token)), std::byte{0xFF});
    };
    pad(input, "input lengths");
    pad(std::as_writable_bytes(labels), text->translates() ? "label lengths" : "input lengths");
  }

 private:
  const Task& task_;
};

// Relative, and for a tensor relative to its largest element.
constexpr double kLossTolerance = 1e-5;
constexpr double kTensorTolerance = 1e-4;

constexpr const char* kTorchMuonLosses = "torch_muon_losses";

class Expected {
 public:
  explicit Expected(const Path& file) : tensors_(read_f32_tensors(file)) {
    SafetensorsReader(file).read("elements_kept", 0, std::as_writable_bytes(std::span(&elements_kept_, 1)));
  }

  /// Each tensor can be taken once.
  std::vector<float> take(const std::string& name) {
    std::vector<float> values = tensors_.at(name);
    tensors_.erase(name);
    return values;
  }

  bool has(const std::string& name) const { return tensors_.contains(name); }
  bool all_taken() const { return tensors_.empty(); }

  /// `slack` is an error that f32 storage explains.
  void compare(const std::string& name, const std::vector<float>& actual, double slack = 0) {
    const std::vector<float> expected = take(name);
    const int64_t stride = ceil_div(std::ssize(actual), elements_kept_);
    ASSERT_EQ(std::ssize(expected), ceil_div(std::ssize(actual), stride) + 1) << name;
    double squares = 0;
    double largest = 0;
    for (const double value : actual) {
      squares += value * value;
      largest = std::max(largest, std::abs(value));
    }
    EXPECT_NEAR(std::sqrt(squares), expected.back(),
                kTensorTolerance * expected.back() + slack * std::sqrt(actual.size()))
        << name;
    double error = 0;
    for (std::size_t index = 0; index + 1 < expected.size(); ++index) {
      error = std::max<double>(error, std::abs(actual[index * stride] - expected[index]));
    }
    EXPECT_LE(error, kTensorTolerance * largest + slack) << name;
  }

 private:
  std::map<std::string, std::vector<float>> tensors_;
  int64_t elements_kept_ = 0;
};

/// Averaged over the step's samples.
std::vector<float> gradient_of(Replica& replica, const State& parameter) {
  State sum = replica.plan().states.at(gradient_name(parameter.name));
  sum.logical_shape = parameter.logical_shape;
  std::vector<float> gradient = values_of(replica, sum);
  const auto count = replica.executor().read_scalar<float>(replica.plan().states.at(kStepCount));
  for (float& value : gradient) value /= count;
  return gradient;
}

std::string file_of_case(const std::string& name) { return source_path("tests/data/pytorch") / name; }

/// Gives the job the script's batch, and the replica the script's weights, which it returns.
std::map<std::string, std::vector<float>> start_as_the_script(Job& job, Replica& replica) {
  job.task.data.train = std::make_unique<ScriptBatch>(job.task);
  job.task.phases.clear();
  auto start = model_of(replica);
  for (auto& [tensor, values] : start) {
    values = initial_value(job.plan.states.at(tensor));
    replica.executor().write(job.plan.states.at(tensor), std::as_bytes(std::span(values)));
  }
  replica.round_weights();
  return start;
}

void expect_agreement(const std::string& name) {
  Expected expected(file_of_case(name + ".safetensors"));
  Job job(Config::load(file_of_case(name + ".json"), {{"train.precision", "f32"}}));
  Replica replica = job.replica();
  const auto start = start_as_the_script(job, replica);

  const std::vector<float> losses = expected.take("losses");
  const double learning_rate = job.task.config.optimizer.rule->learning_rate;
  for (std::size_t step = 0; step < losses.size(); ++step) {
    replica.step(learning_rate);
    EXPECT_NEAR(replica.last_step().loss, losses[step], kLossTolerance * std::abs(losses[step])) << "step " << step + 1;
    for (const State& state : job.plan.states) {
      if (step > 0 || learning_rate == 0 || !state.trainable) continue;
      expected.compare("gradient/" + state.name, gradient_of(replica, state));
    }
  }
  for (const auto& [tensor, first_values] : start) {
    const auto compare_move = [&, &tensor = tensor, &first_values = first_values](const char* kind,
                                                                                  const State& state) {
      std::vector<float> values = values_of(replica, state);
      const float largest = std::abs(std::ranges::max(values, {}, [](float value) { return std::abs(value); }));
      std::ranges::transform(values, first_values, values.begin(), std::minus{});
      // Each of the five steps rounds the stored weight by half a unit in the last place.
      expected.compare(kind + tensor, values, 5 * 0x1p-24 * largest);
    };
    compare_move("change/", job.plan.states.at(tensor));
    if (const State* average = job.plan.states.find(average_name(tensor))) compare_move("average/", *average);
  }
  if (expected.has(kTorchMuonLosses)) expected.take(kTorchMuonLosses);
  EXPECT_TRUE(expected.all_taken());
}

TEST(PyTorch, ResNet8WithNesterovClippingAndSmoothing) { expect_agreement("resnet8"); }

TEST(PyTorch, ResNet8WithAFrozenStage) { expect_agreement("resnet8_frozen"); }

TEST(PyTorch, VitWithAdamW) { expect_agreement("vit"); }

TEST(PyTorch, PromptedVitWithMaskedClasses) { expect_agreement("prompted_vit"); }
TEST(PyTorch, ResNet50Forward) { expect_agreement("resnet50"); }

TEST(PyTorch, GptWithAdamWAndClipping) { expect_agreement("gpt_adamw"); }

TEST(PyTorch, GptWithAdamInMicroBatches) { expect_agreement("gpt_adam"); }

TEST(PyTorch, LlamaWithGroupedQueriesAndItsOwnHead) { expect_agreement("llama"); }

TEST(PyTorch, Qwen2WithBiasesAndTiedEmbeddings) { expect_agreement("qwen2"); }
TEST(PyTorch, Qwen3WithHeadsWiderThanTheirShare) { expect_agreement("qwen3"); }

// The keys' biases are frozen: softmax cancels them, so their gradients are only rounding.
TEST(PyTorch, GraphTransformerOnTrueHints) { expect_agreement("graph_transformer"); }

TEST(PyTorch, Seq2SeqWithPaddingInMicroBatches) { expect_agreement("seq2seq"); }
TEST(PyTorch, ReversibleSeq2SeqWithLocalAndHashedAttentionAndAdafactor) { expect_agreement("seq2seq_reversible"); }
TEST(PyTorch, ReformerWithOneRoundInChunks) { expect_agreement("reformer"); }
TEST(PyTorch, ReformerWithThreeRounds) { expect_agreement("reformer_rounds"); }
TEST(PyTorch, LlamaWithOneKeyAndTiedEmbeddings) { expect_agreement("llama_tied"); }
TEST(PyTorch, ModernGptWithCappedLogitsInChunks) { expect_agreement("modern_gpt"); }

TEST(PyTorch, GptWithTimmsLamb) { expect_agreement("gpt_lamb"); }
TEST(PyTorch, VitWithGroupsAndTimmsLayerDecayAndAverage) { expect_agreement("vit_groups"); }
TEST(PyTorch, ResNet8WithTimmsLayerDecayAndAverage) { expect_agreement("resnet8_average"); }
TEST(PyTorch, LlamaWithMuonsFormula) { expect_agreement("llama_muon"); }
TEST(PyTorch, ResNet8WithMuonsFormula) { expect_agreement("resnet8_muon"); }

TEST(PyTorch, MuonsLossesAreWithinAHundredthOfTorchsInBothPrecisions) {
  const std::vector<float> losses = Expected(file_of_case("llama_muon.safetensors")).take(kTorchMuonLosses);
  ASSERT_LT(losses.back(), 0.95 * losses.front());
  for (const char* precision : {"f32", "bf16"}) {
    Job job(Config::load(file_of_case("llama_muon.json"), {{"train.precision", precision}}));
    Replica replica = job.replica();
    start_as_the_script(job, replica);
    for (const float loss : losses) {
      replica.step(job.task.config.optimizer.peak_learning_rate());
      EXPECT_NEAR(replica.last_step().loss, loss, 0.01 * loss) << precision;
    }
  }
}

}  // namespace
}  // namespace lockstep::test
