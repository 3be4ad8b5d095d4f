#include <algorithm>
#include <cmath>
#include <numeric>

#include "cli/commands/declare.h"
#include "cli/inference.h"
#include "lockstep/formats/checksum.h"

namespace lockstep::cli {
namespace {

struct PredictArguments {
  std::string model;
  std::vector<std::string> files;
  ComputeOptions compute;
  int64_t top = 5;
};

std::vector<Record> top_classes(std::span<const float> logits, int64_t count, const ImageClassifier& classifier) {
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
    command.add_option("FILE", arguments_.files, "Images: JPEG, PNG, WebP, BMP or TIFF")->required();
    command.add_option("--top", arguments_.top, "How many classes")
        ->check(from_one_to(1'000'000'000))
        ->capture_default_str();
  }

  ExitStatus run(const Invocation& invocation) const override {
    const Cluster& cluster = invocation.cluster;
    const SavedModel model(arguments_.model);
    const Config config = inference_config("predict", arguments_.compute, cluster, model);
    Inference inference(arguments_.compute, cluster, model, config, listed_images(arguments_.files, model, config),
                        "head");
    inference.run([&](int64_t sample, std::span<const float> logits) {
      const std::string& file = arguments_.files[sample];
      if (!all_finite(logits)) {
        fail("{}: the logits are not finite; the weights of {} are damaged or have diverged", file, arguments_.model);
      }
      print_result(
          Record{{"file", file},
                 {"top", Record::list(top_classes(logits, arguments_.top, *config.model->as<ImageClassifier>()))}}
              .json());
    });
    return ExitStatus::kDone;
  }

 private:
  PredictArguments arguments_;
};

}  // namespace

CommandType predict_command() {
  return {.name = "predict",
          .description = "Print each image's likeliest classes",
          .declare = CommandType::make<PredictCommand>,
          .computes = true};
}

}  // namespace lockstep::cli
