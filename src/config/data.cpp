// The keys of `data`.

#include <fmt/ranges.h>

#include "config/definitions.h"
#include "lockstep/core/error.h"

namespace lockstep {
namespace {

constexpr int64_t kMaxSamples = int64_t{1} << 48;

const Key kTrainKey("train",
                    "The training data: files, folders or patterns. For text, each entry of the list is [a "
                    "source](language-models.md#evaluation)");
const Key kEvalKey("eval", "The evaluation data, in the same form as `train`");

DataConfig read_fake(Keys& in, const Model& model) {
  const int64_t samples = in.integer({"samples", "The number of made-up training samples, which counts as an epoch"},
                                     4096, {.max = kMaxSamples});
  const int64_t eval_samples =
      in.integer({"eval_samples", "The number of made-up samples that are evaluated. 0: no evaluation"}, 256,
                 {.min = 0, .max = kMaxSamples});
  if (const auto* text = model.as<TextModel>()) {
    using Rule = FakeTokensConfig::Rule;
    const int64_t vocabulary =
        in.integer({"vocabulary",
                    "All token ids are below it. For `parallel_text`: the most pieces of a tokenizer that is trained",
                    "the tokenizer's or the model's; else 256 for `fake`; 8,000 for `parallel_text`"},
                   text->vocabulary.value_or(256), {.min = 2});
    const Rule rule =
        text->translates()
            ? Rule::kReverse
            : static_cast<Rule>(in.choice({"rule",
                                           "The pattern of made-up tokens: each follows from the one before, or random "
                                           "ones come twice. A translator learns to reverse its source"},
                                          {"successor", "repeat"}, 0));
    if (rule == Rule::kRepeat && text->context < 3) refuse("{} needs a model.context of at least 3", in.name("rule"));
    return FakeTokensConfig{samples, eval_samples, text->context, vocabulary, rule};
  }
  const ImageClassifier& classifier = *model.as<ImageClassifier>();
  const Preprocessing& images = classifier.preprocessing;
  return FakeImagesConfig{samples, eval_samples,
                          in.integer({"image_size", "The input's side; or, but for `fake`, its height and width",
                                      "the model's; else 224, or 32 for `fake`; as stored in `idx` and `cifar`, and "
                                      "for small images and a model that is made for them"},
                                     images.size.empty() ? 32 : images.size.front(), {.max = 16384}),
                          images.channels.value_or(3),
                          in.integer({"classes", "The number of classes of made-up images", "the model's, or 10"},
                                     classifier.classes.value_or(10), {.min = 2})};
}

/// 0 where `eval` is given.
double read_eval_fraction(Keys& in, double fallback) {
  in.refuse_both("eval", "eval_fraction");
  if (in.has("eval"))
    return in
        .optional_real(
            {"eval_fraction", "Without `eval`: the share of the training data that is held out. 0: no evaluation",
             "0.1 of each class; the last 0.05 of each source of text; 0.05 of the pairs; 0 for `tokens`"},
            kFraction)
        .value_or(0);
  in.null_is_zero("eval_fraction");
  return in.real({"eval_fraction", "Without `eval`: the share of the training data that is held out. 0: no evaluation",
                  "0.1 of each class; the last 0.05 of each source of text; 0.05 of the pairs; 0 for `tokens`"},
                 fallback, kFraction);
}

ImagePipeline read_pipeline(Keys& in, const ImageClassifier& model, const std::string& usual_crop,
                            bool augment_by_default) {
  ImagePipeline pipeline{model.preprocessing};
  if (const auto size = in.image_size({"image_size", "The input's side; or, but for `fake`, its height and width",
                                       "the model's; else 224, or 32 for `fake`; as stored in `idx` and `cifar`, and "
                                       "for small images and a model that is made for them"});
      !size.empty())
    pipeline.preprocessing.size = size;
  const std::vector<bool> chosen =
      in.choices({"augment",
                  "[One kind of crop, and a flip](images.md#resizing-and-augmentation). `true` is `flip` with "
                  "`pad_crop` for `idx` and `cifar`, and with `random_resized_crop` for the others",
                  "`true`, but `false` for `idx`"},
                 {"random_resized_crop", "pad_crop", "flip"}, {usual_crop, "flip"}, augment_by_default);
  if (chosen[0] && chosen[1]) refuse("{} has two kinds of crop; remove one", in.name("augment"));
  pipeline.augmentation = {
      chosen[0], chosen[1], chosen[2],
      in.real({"min_crop_area", "The least share of an image that `random_resized_crop` takes"}, 0.08,
              {.max = 1, .above_min = true}),
      in.integer({"padding", "The most pixels by which `pad_crop` shifts an image"}, 4, {.min = 0, .max = 16384})};
  return pipeline;
}

Path read_folder(Keys& in, const std::string& content) {
  in.require("path", "the folder with " + content);
  return in.path({"path", "A folder with [the data set's files](images.md#layouts), or CIFAR's archive"}).value_or("");
}

ImageFilesConfig read_image_files(Keys& in, ImageFilesConfig::Format format, const ImageClassifier& model) {
  using Format = ImageFilesConfig::Format;
  in.require("train", format == Format::kFolder ? "a folder with a subfolder for each class"
                                                : "a shard, a pattern or a list of them");
  ImageFilesConfig data{
      .format = format,
      .train = in.paths(kTrainKey),
      .eval = in.paths(kEvalKey),
      .eval_fraction = read_eval_fraction(in, 0.1),
      .pipeline = read_pipeline(in, model, "random_resized_crop", /*augment_by_default=*/true),
      .class_names = model.class_names,
      .classes = model.classes,
      .first_label = format == Format::kTfRecord
                         ? in.optional_integer({"first_label", "The label of the first class", "from the data"},
                                               {.min = 0, .max = 1})
                         : std::nullopt,
      .workers = in.optional_integer(Key("workers", "The threads that decode images, for each rank",
                                         "a rank's threads with CUDA; an eighth of them on a CPU")
                                         .with(Effect::kCourse),
                                     {.max = 1024}),
      .max_damaged =
          in.optional_integer(Key("max_damaged", "How many [damaged files](images.md#damaged-files) a launch may skip",
                                  "1% of the images, but at least 10, or half of fewer than 20")
                                  .with(Effect::kCourse),
                              {.min = 0}),
      .index_cache =
          in.path(Key("index_cache", "A folder in which to keep [the index](images.md#the-index)").with(Effect::kNone)),
      .keeps_small_sizes = model.is_for_small_images()};
  if (const auto level = in.optional_integer({"white_level", "The value of a 16-bit sample that counts as white",
                                              "the model's; else [from the training images](images.md#16-bit-images)"},
                                             {.max = 65535}))
    data.pipeline.preprocessing.white_level = level;
  return data;
}

TokenizerChoice read_tokenizer(Keys& in, bool bytes_by_default) {
  const Key key("tokenizer", "[How text becomes tokens](language-models.md#tokenizers)",
                "the pretrained model's; else `bytes` for `text`, and one that is trained for `parallel_text`");
  if (in.is_word(key, "bytes", bytes_by_default)) return {.bytes = true};
  return {.path = in.path(key)};
}

TokenStreamConfig read_token_stream(Keys& in, const TextModel& model, double usual_eval_fraction,
                                    bool bytes_by_default) {
  in.require("train", "a file, a folder, a pattern or a list of them");
  return {in.path_groups(kTrainKey), in.paths(kEvalKey), read_eval_fraction(in, usual_eval_fraction), model.context,
          read_tokenizer(in, bytes_by_default)};
}

TextConfig read_text(Keys& in, const TextModel& model, bool pretrained) {
  return {read_token_stream(in, model, 0.05, /*bytes_by_default=*/!pretrained),
          in.text({"field",
                   "The key or column of the text in [a file of records](data.md#files-of-records). With any other "
                   "than `text`, every file must hold records; with `\"\"`, none does"},
                  "text")};
}

TokenFilesConfig read_token_files(Keys& in, const TextModel& model, bool pretrained) {
  const TokenFilesConfig data{
      read_token_stream(in, model, 0, /*bytes_by_default=*/false),
      in.optional_integer(
          {"vocabulary",
           "All token ids are below it. For `parallel_text`: the most pieces of a tokenizer that is trained",
           "the tokenizer's or the model's; else 256 for `fake`; 8,000 for `parallel_text`"},
          {.min = 2}),
      model.vocabulary, pretrained};
  if (!model.vocabulary && !data.vocabulary) {
    in.require("tokenizer", "the one that made the tokens. Without it, state " + in.name("vocabulary"));
  }
  return data;
}

PairFiles read_pair_files(Keys& in, const Key& key) {
  if (in.is_for_catalog())
    in.paths(key);
  else if (!in.has_object(key.name))
    return {in.paths(key)};
  return in.section(key, [](Keys& sides) {
    sides.require("source", "a file with a sentence on each line");
    sides.require("target", "a file with their translations");
    PairFiles files{sides.paths({"source", "Files with a sentence on each line"}),
                    sides.paths({"target", "Files with their translations"})};
    if (files.sources.size() != files.targets.size()) {
      refuse("{} and {} must name as many files as each other, got {} and {}", sides.name("source"),
             sides.name("target"), files.sources.size(), files.targets.size());
    }
    return files;
  });
}

ParallelTextConfig read_parallel_text(Keys& in, const TextModel& model) {
  in.require("train",
             R"({"source": FILE, "target": FILE}, a file of records, or one with a tab between the two on each line)");
  return {read_pair_files(in, kTrainKey),
          read_pair_files(in, kEvalKey),
          read_eval_fraction(in, 0.05),
          model.context,
          read_tokenizer(in, /*bytes_by_default=*/false),
          in.integer({"vocabulary",
                      "All token ids are below it. For `parallel_text`: the most pieces of a tokenizer that is trained",
                      "the tokenizer's or the model's; else 256 for `fake`; 8,000 for `parallel_text`"},
                     8000, {.min = 2, .max = 1'000'000}),
          in.text({"source_field", "The key or column of a sentence, such as `translation.de`"}, "source"),
          in.text({"target_field", "The key or column of its translation"}, "target")};
}

SearchGraphsConfig read_search_graphs(Keys& in) {
  constexpr IntegerRange kNodes{.min = 2, .max = 1024};
  SearchGraphsConfig data{
      in.integer({"samples", "The number of made-up training samples, which counts as an epoch"}, 1000,
                 {.max = kMaxSamples}),
      in.integer({"eval_samples", "The number of made-up samples that are evaluated. 0: no evaluation"}, 256,
                 {.min = 0, .max = kMaxSamples})};
  data.max_nodes = in.integer(
      {"max_nodes", "The most nodes of [a graph](research.md#breadth-first-search) in training"}, 16, kNodes);
  data.min_nodes = in.integer({"min_nodes", "The fewest nodes of a graph in training", "4, at most `max_nodes`"},
                              std::min<int64_t>(4, data.max_nodes), {.max = kNodes.max});
  if (data.min_nodes > data.max_nodes)
    refuse("{} must not be above {}", in.placed_name("min_nodes"), in.name("max_nodes"));
  data.eval_nodes = in.integer({"eval_nodes", "The nodes of a graph in evaluation"}, 64, kNodes);
  data.levels = in.integer({"levels", "The levels of the search that training unrolls"}, 6, {.max = 64});
  return data;
}

}  // namespace

DataConfig read_data(Keys& in, const Config& config) {
  using enum ModelKind;
  using Format = ImageFilesConfig::Format;
  const Model& model = *config.model;
  const auto* images = model.as<ImageClassifier>();
  const auto* text = model.as<TextModel>();
  const bool pretrained = config.pretrained.has_value();
  struct Source {
    std::string name;
    const char* holds;
    std::vector<ModelKind> suits;
    std::function<DataConfig()> read;
  };
  const std::vector<Source> sources{
      {"fake", "images or tokens", {kImageClassifier, kTextDecoder, kTranslator}, [&] { return read_fake(in, model); }},
      {"idx",
       "images",
       {kImageClassifier},
       [&] {
         return IdxConfig{read_folder(in, "the idx files"),
                          read_pipeline(in, *images, "pad_crop", /*augment_by_default=*/false)};
       }},
      {"cifar",
       "images",
       {kImageClassifier},
       [&] {
         return CifarConfig{read_folder(in, "CIFAR's files, or its archive"),
                            read_pipeline(in, *images, "pad_crop", /*augment_by_default=*/true)};
       }},
      {"image_folder", "images", {kImageClassifier}, [&] { return read_image_files(in, Format::kFolder, *images); }},
      {"tar", "images", {kImageClassifier}, [&] { return read_image_files(in, Format::kTar, *images); }},
      {"tfrecord", "images", {kImageClassifier}, [&] { return read_image_files(in, Format::kTfRecord, *images); }},
      {"text", "text", {kTextDecoder}, [&] { return read_text(in, *text, pretrained); }},
      {"tokens", "text", {kTextDecoder}, [&] { return read_token_files(in, *text, pretrained); }},
      {"parallel_text", "translations", {kTranslator}, [&] { return read_parallel_text(in, *text); }},
      {"bfs", "graphs", {kGraphSearcher}, [&] { return read_search_graphs(in); }}};

  const auto suits = [&](const Source& source) { return std::ranges::count(source.suits, config.family->kind) > 0; };
  std::vector<std::string> names;
  std::vector<std::string> suitable;
  for (const Source& source : sources) {
    names.push_back(source.name);
    if (suits(source)) suitable.push_back(quote(source.name));
  }
  const Source& source = sources[in.choice({"type", "The format"}, names)];
  if (suits(source)) return source.read();
  refuse(R"(data.type "{}" holds {}, so model.type must be {}; for "{}", data.type must be {})", source.name,
         source.holds, families_of(source.suits), config.family->name, fmt::join(suitable, " or "));
}

}  // namespace lockstep
