#include <algorithm>

#include "cli/commands/declare.h"
#include "cli/inference.h"
#include "cli/launch.h"
#include "cli/setup.h"
#include "cli/text_input.h"
#include "lockstep/formats/checksum.h"
#include "lockstep/report/csv.h"
#include "lockstep/text/records.h"

namespace lockstep::cli {
namespace {

struct PredictArguments {
  std::string model;
  std::vector<std::string> paths;
  ComputeOptions compute;
  LaunchOptions launch;
  std::optional<int64_t> top;
  bool csv = false;
};

/// What is to be classified. Every rank has the samples, and only rank 0 their places.
struct PredictInputs {
  struct Place {
    std::string file;
    int64_t number = 0;  ///< Of a text's line or record, from 1.
  };

  std::vector<Place> places;
  Data samples;
};

/// Collective. Rank 0 finds the images or tokenizes the texts, and sends them to the others.
PredictInputs share_inputs(const std::vector<std::string>& paths, const SavedModel* model, const Config& config,
                           const Cluster& cluster) {
  const auto* encoder = config.model->as<TextEncoder>();
  PredictInputs inputs;
  std::string packed;
  cluster.on_root([&] {
    Json samples = Json::array();
    if (encoder != nullptr) {
      for (TextLine& line : encode_lines(paths, *require_tokenizer({}, *model), *encoder, text_field_of(*model))) {
        inputs.places.push_back({line.file, line.number});
        samples.push_back(line.tokens);
      }
    } else {
      for (const std::string& file : images_named(paths, *model)) {
        inputs.places.push_back({file});
        samples.push_back(file);
      }
    }
    Json::to_cbor(samples, packed);  // Unlike JSON, it takes names that are not UTF-8.
  });
  packed = cluster.broadcast(std::move(packed));
  cluster.together([&] {
    const Json samples = Json::from_cbor(packed);
    inputs.samples = encoder != nullptr ? load_listed_tokens(samples, *encoder) : listed_images(samples, config);
  });
  return inputs;
}

std::string csv_header(bool has_lines, int64_t top) {
  std::string header = has_lines ? "file,line,label,probability" : "file,label,probability";
  for (int64_t rank = 2; rank <= top; ++rank) header += fmt::format(",label_{0},probability_{0}", rank);
  return header;
}

std::string prediction_line(const PredictInputs::Place& place, std::span<const float> logits, const Classifier& model,
                            int64_t top, bool as_csv) {
  const std::vector<double> probabilities = class_probabilities(logits, model.multi_label);
  std::string row = csv_text(place.file) + (place.number > 0 ? fmt::format(",{}", place.number) : "");
  std::vector<Record> classes;
  for (const int64_t label : likeliest_classes(logits, top)) {
    row += fmt::format(",{},{:.6f}", csv_text(model.name_of(label)), probabilities[label]);
    classes.push_back({{"index", label}, {"label", model.name_of(label)}, {"probability", probabilities[label]}});
  }
  Record record{{"file", place.file}};
  if (place.number > 0) record.add(has_name_of_records(place.file) ? "record" : "line", place.number);
  return as_csv ? row : record.add("top", Record::list(classes)).json();
}

class PredictCommand final : public Command {
 public:
  explicit PredictCommand(CLI::App& command) {
    add_options(command, arguments_.compute);
    add_model(command, arguments_.model);
    command
        .add_option("PATH", arguments_.paths, "Images, as files, folders or patterns; or texts, as lines or records")
        ->required();
    command
        .add_option("--top", arguments_.top,
                    "How many classes; by default 5, or with --csv 1 unless images have several labels")
        ->check(from_one_to(1'000'000'000));
    command.add_flag("--csv", arguments_.csv, "Print a table, in place of JSON lines");
    add_options(command, arguments_.launch);
  }

  ExitStatus run(const Invocation& invocation) const override {
    const Cluster& cluster = invocation.cluster;
    if (const auto status = launch_if_needed(invocation, launch_options(), arguments_.compute)) return *status;
    std::unique_ptr<SavedModel> model;
    const Config config = share_config(cluster, [&] {
      model = std::make_unique<SavedModel>(arguments_.model, stated_base(arguments_.compute.settings()));
      return inference_config(arguments_.compute, *model);
    });
    PredictInputs inputs = share_inputs(arguments_.paths, model.get(), config, cluster);
    Inference inference(arguments_.compute, cluster, model.get(), config, std::move(inputs.samples), "head");

    const Classifier& classifier = *config.model->as<Classifier>();
    const int64_t top = std::min(classifier.classes.value(),
                                 arguments_.top.value_or(arguments_.csv && !classifier.multi_label ? 1 : 5));
    if (arguments_.csv) print_on_root(cluster, csv_header(config.model->as<TextEncoder>() != nullptr, top));
    inference.run([&](int64_t sample, std::span<const float> logits) {
      if (!all_finite(logits)) {
        fail("{}: the logits are not finite; the weights of {} are damaged or have diverged",
             inputs.places[sample].file, arguments_.model);
      }
      print_result(prediction_line(inputs.places[sample], logits, classifier, top, arguments_.csv));
    });
    return ExitStatus::kDone;
  }

 private:
  /// A few files are not worth starting a rank for each card.
  LaunchOptions launch_options() const {
    constexpr std::size_t kFew = 256;
    const auto is_one_file = [](const std::string& path) {
      std::error_code missing;
      return is_present(path) && !std::filesystem::is_directory(path, missing);
    };
    LaunchOptions launch = arguments_.launch;
    const bool are_few = arguments_.paths.size() <= kFew && std::ranges::all_of(arguments_.paths, is_one_file);
    if (are_few && launch.text().empty() && !Cluster::launched()) launch.ranks = 1;
    return launch;
  }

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
