// The keys of `data`.

#include "config/definitions.h"
#include "lockstep/core/error.h"

namespace lockstep {
namespace {

constexpr int64_t kMaxSamples = int64_t{1} << 48;

DataConfig read_fake(Section& in, const ModelConfig& model) {
  const int64_t samples = in.integer("samples", 4096, {.max = kMaxSamples});
  const int64_t eval_samples = in.integer("eval_samples", 256, {.min = 0, .max = kMaxSamples});
  if (const auto* text = std::get_if<LanguageModelConfig>(&model)) {
    using Rule = FakeTokensConfig::Rule;
    const int64_t vocabulary = in.integer("vocabulary", text->vocabulary.value_or(256), {.min = 2});
    const Rule rule =
        text->translates() ? Rule::kReverse : static_cast<Rule>(in.choice("rule", {"successor", "repeat"}, 0));
    if (rule == Rule::kRepeat && text->context < 3) refuse("{} needs a model.context of at least 3", in.name("rule"));
    return FakeTokensConfig{samples, eval_samples, text->context, vocabulary, rule};
  }
  const ClassifierConfig& classifier = *classifier_of(model);
  const Preprocessing& images = classifier.preprocessing;
  return FakeImagesConfig{
      samples, eval_samples, in.integer("image_size", images.size.empty() ? 32 : images.size.front(), {.max = 16384}),
      images.channels.value_or(3), in.integer("classes", classifier.classes.value_or(10), {.min = 2})};
}

/// 0 where `eval` is given.
double read_eval_fraction(Section& in, double fallback) {
  in.refuse_both("eval", "eval_fraction");
  if (in.has("eval")) return in.optional_real("eval_fraction", kFraction).value_or(0);
  in.null_is_zero("eval_fraction");
  return in.real("eval_fraction", fallback, kFraction);
}

ImagePipeline read_pipeline(Section& in, const ClassifierConfig& model, const std::string& usual_crop,
                            bool augment_by_default) {
  ImagePipeline pipeline{model.preprocessing};
  if (const auto size = in.image_size("image_size"); !size.empty()) pipeline.preprocessing.size = size;
  const std::vector<bool> chosen =
      in.choices("augment", {"random_resized_crop", "pad_crop", "flip"}, {usual_crop, "flip"}, augment_by_default);
  if (chosen[0] && chosen[1]) refuse("{} has two kinds of crop; remove one", in.name("augment"));
  pipeline.augmentation = {chosen[0], chosen[1], chosen[2],
                           in.real("min_crop_area", 0.08, {.max = 1, .above_min = true}),
                           in.integer("padding", 4, {.min = 0, .max = 16384})};
  return pipeline;
}

Path read_folder(Section& in, const std::string& content) {
  in.require("path", "the folder with " + content);
  return in.path("path").value();
}

ImageFilesConfig read_image_files(Section& in, ImageFilesConfig::Format format, const ModelConfig& any_model) {
  using Format = ImageFilesConfig::Format;
  const ClassifierConfig& model = *classifier_of(any_model);
  const auto* resnet = std::get_if<ResNetConfig>(&any_model);
  in.require("train", format == Format::kFolder ? "a folder with a subfolder for each class"
                                                : "a shard, a pattern or a list of them");
  ImageFilesConfig data{.format = format,
                        .train = in.paths("train"),
                        .eval = in.paths("eval"),
                        .eval_fraction = read_eval_fraction(in, 0.1),
                        .pipeline = read_pipeline(in, model, "random_resized_crop", /*augment_by_default=*/true),
                        .class_names = model.class_names,
                        .classes = model.classes,
                        .first_label = format == Format::kTfRecord
                                           ? in.optional_integer("first_label", {.min = 0, .max = 1})
                                           : std::nullopt,
                        .workers = in.optional_integer("workers", {.max = 1024}),
                        .max_damaged = in.optional_integer("max_damaged", {.min = 0}),
                        .index_cache = in.path("index_cache"),
                        .keeps_small_sizes = resnet != nullptr && resnet->is_for_small_images()};
  if (const auto level = in.optional_integer("white_level", {.max = 65535}))
    data.pipeline.preprocessing.white_level = level;
  return data;
}

TokenizerChoice read_tokenizer(Section& in, bool bytes_by_default) {
  if (in.is_word("tokenizer", "bytes", bytes_by_default)) return {.bytes = true};
  return {.path = in.path("tokenizer")};
}

TokenStreamConfig read_token_stream(Section& in, const LanguageModelConfig& model, double usual_eval_fraction,
                                    bool bytes_by_default) {
  in.require("train", "a file, a folder, a pattern or a list of them");
  return {in.path_groups("train"), in.paths("eval"), read_eval_fraction(in, usual_eval_fraction), model.context,
          read_tokenizer(in, bytes_by_default)};
}

TextConfig read_text(Section& in, const LanguageModelConfig& model, bool pretrained) {
  return {read_token_stream(in, model, 0.05, /*bytes_by_default=*/!pretrained), in.text("field", "text")};
}

TokenFilesConfig read_token_files(Section& in, const LanguageModelConfig& model, bool pretrained) {
  const TokenFilesConfig data{read_token_stream(in, model, 0, /*bytes_by_default=*/false),
                              in.optional_integer("vocabulary", {.min = 2}), model.vocabulary, pretrained};
  if (!model.vocabulary && !data.vocabulary) {
    in.require("tokenizer", "the one that made the tokens. Without it, state " + in.name("vocabulary"));
  }
  return data;
}

PairFiles read_pair_files(Section& in, const std::string& key) {
  if (!in.has_object(key)) return {in.paths(key)};
  return in.section(key, [](Section& sides) {
    sides.require("source", "a file with a sentence on each line");
    sides.require("target", "a file with their translations");
    PairFiles files{sides.paths("source"), sides.paths("target")};
    if (files.sources.size() != files.targets.size()) {
      refuse("{} and {} must name as many files as each other, got {} and {}", sides.name("source"),
             sides.name("target"), files.sources.size(), files.targets.size());
    }
    return files;
  });
}

ParallelTextConfig read_parallel_text(Section& in, const LanguageModelConfig& model) {
  in.require("train",
             R"({"source": FILE, "target": FILE}, a file of records, or one with a tab between the two on each line)");
  return {read_pair_files(in, "train"),
          read_pair_files(in, "eval"),
          read_eval_fraction(in, 0.05),
          model.context,
          read_tokenizer(in, /*bytes_by_default=*/false),
          in.integer("vocabulary", 8000, {.min = 2, .max = 1'000'000}),
          in.text("source_field", "source"),
          in.text("target_field", "target")};
}

SearchGraphsConfig read_search_graphs(Section& in) {
  constexpr IntegerRange kNodes{.min = 2, .max = 1024};
  SearchGraphsConfig data{in.integer("samples", 1000, {.max = kMaxSamples}),
                          in.integer("eval_samples", 256, {.min = 0, .max = kMaxSamples})};
  data.max_nodes = in.integer("max_nodes", 16, kNodes);
  data.min_nodes = in.integer("min_nodes", std::min<int64_t>(4, data.max_nodes), {.max = data.max_nodes});
  data.eval_nodes = in.integer("eval_nodes", 64, kNodes);
  data.levels = in.integer("levels", 6, {.max = 64});
  return data;
}

}  // namespace

DataConfig read_data(Section& in, const ModelConfig& model, bool pretrained) {
  enum Type { kFake, kIdx, kCifar, kFolder, kTar, kTfRecord, kText, kTokens, kPairs, kBfs };
  const std::vector<std::string> names{"fake",     "idx",  "cifar",  "image_folder",  "tar",
                                       "tfrecord", "text", "tokens", "parallel_text", "bfs"};
  const int type = in.choice("type", names);
  if ((type == kBfs) != std::holds_alternative<GraphTransformerConfig>(model)) {
    refuse(R"(data.type "bfs" and model.type "graph_transformer" go only with each other; change one)");
  }
  if (type == kBfs) return read_search_graphs(in);
  if (type == kFake) return read_fake(in, model);
  const ClassifierConfig* classifier = classifier_of(model);
  const bool translates = classifier == nullptr && std::get<LanguageModelConfig>(model).translates();
  if (type == kPairs) {
    if (!translates) refuse(R"(data.type "parallel_text" holds translations, so model.type must be "seq2seq")");
    return read_parallel_text(in, std::get<LanguageModelConfig>(model));
  }
  if (translates) refuse(R"(model.type "seq2seq" learns from translations, so data.type must be "parallel_text")");
  if (type == kText || type == kTokens) {
    if (classifier != nullptr)
      refuse(R"(data.type "{}" holds text, so model.type must be "gpt", "llama" or "reformer")", names[type]);
    if (type == kText) return read_text(in, std::get<LanguageModelConfig>(model), pretrained);
    return read_token_files(in, std::get<LanguageModelConfig>(model), pretrained);
  }
  if (classifier == nullptr)
    refuse(R"(data.type "{}" holds images, so model.type must be "resnet" or "vit")", names[type]);
  if (type == kIdx) {
    return IdxConfig{read_folder(in, "the idx files"),
                     read_pipeline(in, *classifier, "pad_crop", /*augment_by_default=*/false)};
  }
  if (type == kCifar) {
    return CifarConfig{read_folder(in, "CIFAR's files, or its archive"),
                       read_pipeline(in, *classifier, "pad_crop", /*augment_by_default=*/true)};
  }
  return read_image_files(in, static_cast<ImageFilesConfig::Format>(type - kFolder), model);
}

}  // namespace lockstep
