#include "cli/inference.h"
#include "cli/setup.h"
#include "cli/text_input.h"

namespace lockstep::cli {
namespace {

using WriteFloats = std::function<void(std::span<const float>)>;

/// Writes one tensor, whole or not at all.
void write_embeddings(const Arguments& arguments, const Shape& shape,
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
void embed_images(const Arguments& arguments, const Cluster& cluster, const SavedModel& model, const Config& config) {
  if (arguments.pool || arguments.tokenizer) refuse("--pool and --tokenizer are for models of text; leave them out");
  Inference inference(arguments, cluster, model, config, listed_images(arguments, config), arguments.layer);
  write_embeddings(arguments, inference.shape().prepended(std::ssize(arguments.files)), [&](const WriteFloats& write) {
    inference.run([&](int64_t /*sample*/, std::span<const float> output) { write(output); });
  });
}

/// No token sees the padding after it, so a line's rows are the first of its sample.
void embed_text(const Arguments& arguments, const Cluster& cluster, const SavedModel& model, const Config& config) {
  const auto& language_model = *config.model->as<TextModel>();
  if (language_model.translates() && !arguments.layer.starts_with("encoder")) {
    refuse("--layer {} is not in the encoder, and the rest needs a translation; name one such as encoder.final_norm",
           arguments.layer);
  }
  std::vector<std::vector<Token>> lines;
  int64_t tokens = 0;
  for (TextLine& line : encode_lines(arguments.files, *require_tokenizer(arguments, model), language_model)) {
    tokens += std::ssize(lines.emplace_back(std::move(line.tokens)));
  }
  Inference inference(arguments, cluster, model, config, load_listed_tokens(lines), arguments.layer);
  const std::string pool = arguments.pool.value_or("mean");
  const int64_t stride = inference.shape().back();
  const int64_t width = arguments.layer == "head" ? language_model.vocabulary.value() : stride;

  write_embeddings(arguments, {pool == "none" ? tokens : std::ssize(lines), width}, [&](const WriteFloats& write) {
    inference.run([&](int64_t sample, std::span<const float> output) {
      const int64_t length = std::ssize(lines[sample]);
      std::vector<double> sum(width);
      for (int64_t place = pool == "last" ? length - 1 : 0; place < length; ++place) {
        const std::span row = output.subspan(place * stride, width);
        if (pool != "mean") write(row);
        for (int64_t column = 0; column < width; ++column) sum[column] += row[column] / static_cast<double>(length);
      }
      if (pool == "mean") write(std::vector<float>(sum.begin(), sum.end()));
    });
  });
}

}  // namespace

ExitStatus run_embed(const Arguments& arguments, const Cluster& cluster) {
  require_replaceable(arguments.output_file, ".safetensors");
  const SavedModel model(arguments.model);
  const Config config = inference_config(arguments, cluster, model);
  (config.model->as<ImageClassifier>() != nullptr ? embed_images : embed_text)(arguments, cluster, model, config);
  return ExitStatus::kDone;
}

}  // namespace lockstep::cli
