#include <algorithm>
#include <cmath>
#include <numeric>

#include "cli/commands/declare.h"
#include "cli/inference.h"
#include "cli/text_input.h"
#include "lockstep/formats/checksum.h"
#include "lockstep/text/records.h"

namespace lockstep::cli {
namespace {

struct PredictArguments {
  std::string model;
  std::vector<std::string> files;
  ComputeOptions compute;
  int64_t top = 5;
};

std::vector<Record> top_classes(std::span<const float> logits, int64_t count, const Classifier& classifier) {
  std::vector<int64_t> order(logits.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater{}, [&](int64_t label) { return logits[label]; });
  const auto odds = [&, peak = double{logits[order.front()]}](int64_t label) { return std::exp(logits[label] - peak); };
  const double total = std::transform_reduce(order.begin(), order.end(), 0.0, std::plus{}, odds);

  std::vector<Record> top;
  for (const int64_t label : std::span(order).first(std::min(count, std::ssize(order)))) {
    top.push_back({{"index", label}, {"label", classifier.name_of(label)}, {"probability", odds(label) / total}});
  }
  return top;
}

class PredictCommand final : public Command {
 public:
  explicit PredictCommand(CLI::App& command) {
    add_options(command, arguments_.compute);
    add_model(command, arguments_.model);
    command.add_option("FILE", arguments_.files, "Images: JPEG, PNG, WebP, BMP or TIFF; or texts, as lines or records")
        ->required();
    command.add_option("--top", arguments_.top, "How many classes")
        ->check(from_one_to(1'000'000'000))
        ->capture_default_str();
  }

  ExitStatus run(const Invocation& invocation) const override {
    const Cluster& cluster = invocation.cluster;
    const SavedModel model(arguments_.model, stated_base(arguments_.compute.settings()));
    const Config config = inference_config("predict", arguments_.compute, cluster, model);
    std::vector<Record> inputs;
    Data samples;
    if (const auto* encoder = config.model->as<TextEncoder>()) {
      std::vector<std::vector<Token>> texts;
      for (TextLine& line :
           encode_lines(arguments_.files, *require_tokenizer({}, model), *encoder, text_field_of(model))) {
        inputs.push_back({{"file", line.file}, {has_name_of_records(line.file) ? "record" : "line", line.number}});
        texts.push_back(std::move(line.tokens));
      }
      samples = load_listed_tokens(std::move(texts), *encoder);
    } else {
      for (const std::string& file : arguments_.files) inputs.push_back({{"file", file}});
      samples = listed_images(arguments_.files, model, config);
    }
    Inference inference(arguments_.compute, cluster, model, config, std::move(samples), "head");
    inference.run([&](int64_t sample, std::span<const float> logits) {
      Record& result = inputs[sample];
      if (!all_finite(logits)) {
        fail("{}: the logits are not finite; the weights of {} are damaged or have diverged", result.word("file"),
             arguments_.model);
      }
      print_result(
          result.add("top", Record::list(top_classes(logits, arguments_.top, *config.model->as<Classifier>()))).json());
    });
    return ExitStatus::kDone;
  }

 private:
  PredictArguments arguments_;
};

}  // namespace

CommandType predict_command() {
  return {.name = "predict",
          .description = "Print the likeliest classes of each image or line of text",
          .declare = CommandType::make<PredictCommand>,
          .computes = true};
}

}  // namespace lockstep::cli
