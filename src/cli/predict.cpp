#include <algorithm>
#include <cmath>
#include <numeric>

#include "cli/inference.h"
#include "lockstep/formats/checksum.h"

namespace lockstep::cli {
namespace {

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

}  // namespace

ExitStatus run_predict(const Arguments& arguments, const Cluster& cluster) {
  const SavedModel model(arguments.model);
  const Config config = inference_config(arguments, cluster, model);
  Inference inference(arguments, cluster, model, config, listed_images(arguments, config), "head");
  inference.run([&](int64_t sample, std::span<const float> logits) {
    const std::string& file = arguments.files[sample];
    if (!all_finite(logits)) {
      fail("{}: the logits are not finite; the weights of {} are damaged or have diverged", file, arguments.model);
    }
    print_result(Record{{"file", file},
                        {"top", Record::list(top_classes(logits, arguments.top, *config.model->as<ImageClassifier>()))}}
                     .json());
  });
  return ExitStatus::kDone;
}

}  // namespace lockstep::cli
