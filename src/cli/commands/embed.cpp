#include <cmath>
#include <numeric>

#include "cli/commands/declare.h"
#include "cli/inference.h"
#include "cli/setup.h"
#include "cli/text_input.h"

namespace lockstep::cli {
namespace {

struct EmbedArguments {
  std::string model;
  std::vector<std::string> files;
  ComputeOptions compute;
  std::string layer = "pool";
  std::string output_file;
  std::optional<std::string> pool;
  std::optional<std::string> tokenizer;
};

using WriteFloats = std::function<void(std::span<const float>)>;

/// Writes one tensor, whole or not at all.
void write_embeddings(const EmbedArguments& arguments, const Shape& shape,
                      const std::function<void(const WriteFloats&)>& fill) {
  const Path target = arguments.output_file;
  std::error_code shown_by_the_next_call;
  std::filesystem::create_directories(target.parent_path(), shown_by_the_next_call);
  replace_file(target, [&](File& file) {
    file.write(safetensors_header({{arguments.layer, f32(shape)}}, {{"files", Record::list(arguments.files).text}}));
    fill([&](std::span<const float> values) { file.write(std::as_bytes(values)); });
  });
  print_result(
      Record{{"output", target.string()}, {"tensor", arguments.layer}, {"shape", Record::Json{to_string(shape)}}}
          .json());
}

/// A missing row would shift the rest, so all files must be readable.
void embed_images(EmbedArguments arguments, const Cluster& cluster, const SavedModel& model, const Config& config) {
  if (arguments.pool || arguments.tokenizer) refuse("--pool and --tokenizer are for models of text; leave them out");
  arguments.files = images_named(arguments.files, model);
  Inference inference(arguments.compute, cluster, &model, config, listed_images(arguments.files, config),
                      arguments.layer);
  write_embeddings(arguments, inference.shape().prepended(std::ssize(arguments.files)), [&](const WriteFloats& write) {
    inference.run([&](int64_t /*sample*/, std::span<const float> output) { write(output); });
  });
}

void scale_to_unit_length(std::vector<double>& vector) {
  const double length = std::sqrt(std::inner_product(vector.begin(), vector.end(), vector.begin(), 0.0));
  for (double& element : vector) element /= std::max(length, 1e-12);
}

/// No token attends to the padding after it, so a line's embeddings are the first rows of its sample's output.
void embed_text(const EmbedArguments& arguments, const Cluster& cluster, const SavedModel& model,
                const Config& config) {
  const auto& language_model = *config.model->as<TextModel>();
  if (language_model.translates() && !arguments.layer.starts_with("encoder")) {
    refuse("--layer {} is not in the encoder, and the rest needs a translation; name one such as encoder.final_norm",
           arguments.layer);
  }
  std::vector<std::vector<Token>> lines;
  int64_t tokens = 0;
  for (TextLine& line : encode_lines(arguments.files, *require_tokenizer(arguments.tokenizer, model), language_model,
                                     text_field_of(model))) {
    tokens += std::ssize(lines.emplace_back(std::move(line.tokens)));
  }
  // An encoder's own embedding of a text is pooled here, where the padding is known.
  const auto* encoder = config.model->as<TextEncoder>();
  const bool is_own = encoder != nullptr && arguments.layer == "pool";
  Inference inference(arguments.compute, cluster, &model, config, load_listed_tokens(lines, language_model),
                      is_own ? TextEncoder::kHiddenLayer : arguments.layer);
  const bool has_tokens = encoder == nullptr || inference.shape().rank() > 1;
  const std::string pool = has_tokens ? arguments.pool.value_or(is_own ? encoder->pooling : "mean") : "first";
  const int64_t stride = inference.shape().back();
  const int64_t width = arguments.layer == "head" && has_tokens ? language_model.vocabulary.value() : stride;

  write_embeddings(arguments, {pool == "none" ? tokens : std::ssize(lines), width}, [&](const WriteFloats& write) {
    inference.run([&](int64_t sample, std::span<const float> output) {
      const int64_t length = std::ssize(lines[sample]);
      const int64_t begin = pool == "last" ? length - 1 : 0;
      const int64_t end = pool == "first" ? 1 : length;
      std::vector<double> mean(width);
      for (int64_t place = begin; place < end; ++place) {
        const std::span row = output.subspan(place * stride, width);
        if (pool == "none") write(row);
        for (int64_t column = 0; column < width; ++column)
          mean[column] += row[column] / static_cast<double>(end - begin);
      }
      if (is_own && encoder->has_unit_length) scale_to_unit_length(mean);
      if (pool != "none") write(std::vector<float>(mean.begin(), mean.end()));
    });
  });
}

class EmbedCommand final : public Command {
 public:
  explicit EmbedCommand(CLI::App& command) {
    add_options(command, arguments_.compute);
    add_model(command, arguments_.model);
    command.add_option("FILE", arguments_.files, "Images, as files, folders or patterns; or files of text")->required();
    command.add_option("--layer", arguments_.layer, "Such as pool or final_norm, or head for the logits")
        ->type_name("NAME")
        ->capture_default_str();
    command.add_option("--output", arguments_.output_file, "The safetensors file to write")
        ->type_name("FILE")
        ->required();
    command
        .add_option("--pool", arguments_.pool,
                    "Over a line's tokens; by default the model's own way or mean, and none gives a row for each")
        ->transform(one_of({"mean", "first", "last", "none"}));
    add_tokenizer(command, arguments_.tokenizer);
  }

  ExitStatus run(const Invocation& invocation) const override {
    const Cluster& cluster = invocation.cluster;
    require_replaceable(arguments_.output_file, ".safetensors");
    const SavedModel model(arguments_.model, stated_base(arguments_.compute.settings()));
    require_one_rank("embed", cluster);
    const Config config = inference_config(arguments_.compute, model);
    config.model->as<ImageClassifier>() != nullptr ? embed_images(arguments_, cluster, model, config)
                                                   : embed_text(arguments_, cluster, model, config);
    return ExitStatus::kDone;
  }

 private:
  EmbedArguments arguments_;
};

}  // namespace

CommandType embed_command() {
  return {.name = "embed",
          .description = "Write a layer's output for each image or line of text",
          .declare = CommandType::make<EmbedCommand>,
          .computes = true};
}

}  // namespace lockstep::cli
