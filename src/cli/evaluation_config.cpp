#include "cli/evaluation_config.h"

#include <algorithm>

#include "cli/model_settings.h"
#include "cli/setup.h"
#include "lockstep/text/corpus.h"
#include "lockstep/text/token_file.h"

namespace lockstep::cli {
namespace {

std::string type_of_images(const Path& path) {
  if (!std::filesystem::is_directory(path)) {
    if (is_image_name(path.filename().string()))
      refuse("{} is one image, and has no label; name a folder of classes, or use `lockstep predict`", path.string());
    return in_lower_case(path.extension()) == ".tar" ? "tar" : "tfrecord";
  }
  std::error_code shown_when_read;
  bool has_shards = false;
  for (const auto& entry : std::filesystem::directory_iterator(path, shown_when_read)) {
    if (entry.is_directory(shown_when_read)) return "image_folder";
    has_shards |= entry.path().extension() == ".tar" || entry.path().extension().string().starts_with(".tfrecord");
  }
  if (has_shards) refuse("{} holds shards; name them, as in {}", path.string(), (path / "*").string());
  return "image_folder";
}

/// The data.type of a PATH, for a model that takes images or text.
std::string type_of_path(const Path& path, const Config& saved) {
  refuse_broken_link(path);
  if (!is_present(path)) refuse("there is no file or folder {}; check the path", path.string());
  if (saved.model->as<ImageClassifier>() != nullptr) {
    return type_of_images(path);
  }
  if (saved.model->as<TextModel>()->translates()) return "parallel_text";
  const Path first = list_files({path}).front();
  require_plain_file(first);
  return first.extension() == ".bin" || TokenFile::has_header(File::open(first)) ? "tokens" : "text";
}

/// Settings that make all of the paths the evaluation's set. No training set is read then.
std::vector<Setting> data_of_paths(const std::vector<std::string>& paths, const Config& saved) {
  if (saved.family->kind == ModelKind::kGraphSearcher) refuse("a model of graphs reads no files; leave them out");
  const std::string type = type_of_path(paths.front(), saved);
  for (const std::string& path : paths) {
    if (type_of_path(path, saved) != type)
      refuse("{} and {} are data of two kinds; evaluate each alone", paths.front(), path);
  }
  std::vector<Setting> settings{{"data", "{}"}, text_setting("data.type", type), {"continual", "null"}};
  for (const std::string split : {"data.train", "data.eval"}) {
    // Two files for a translator are the sentences and their translations.
    if (type == "parallel_text" && paths.size() == 2) {
      settings.insert(settings.end(),
                      {text_setting(split + ".source", paths[0]), text_setting(split + ".target", paths[1])});
    } else {
      settings.push_back(texts_setting(split, paths));
    }
  }
  // What the run has found out about data of this kind still holds.
  if (const auto* text = std::get_if<TextConfig>(&saved.data); text != nullptr && type == "text") {
    settings.push_back(text_setting("data.field", text->field));
  }
  if (const auto* pairs = std::get_if<ParallelTextConfig>(&saved.data)) {
    settings.insert(settings.end(), {text_setting("data.source_field", pairs->source_field),
                                     text_setting("data.target_field", pairs->target_field)});
  }
  const auto* images = std::get_if<ImageFilesConfig>(&saved.data);
  if (images != nullptr && images->first_label && type == "tfrecord") {
    settings.push_back({"data.first_label", std::to_string(*images->first_label)});
  }
  return settings;
}

/// A folder from the hub has no data, and its config says "fake" for want of any.
void refuse_unasked_fake_data(const SavedModel& model, const std::vector<Setting>& settings) {
  const auto states_type = [](const Setting& setting) { return setting.key == "data" || setting.key == "data.type"; };
  if (model.checkpoint() != nullptr || std::ranges::any_of(settings, states_type)) return;
  refuse("{0} comes with no data; name some, as in `lockstep eval {0} PATH`", model.folder().string());
}

}  // namespace

Config evaluation_config(const Arguments& arguments, const SavedModel& model) {
  const Config saved_config = Config::from_resolved(model.config());
  std::vector<Setting> settings = after_implied(
      model, arguments.files.empty() ? std::vector<Setting>{} : data_of_paths(arguments.files, saved_config));
  if (!arguments.config.empty()) settings.push_back(section_setting(arguments.config, "data"));
  std::ranges::copy(for_model_and_data(settings_of(arguments), saved_config), std::back_inserter(settings));
  if (arguments.bleu) settings.push_back({"train.bleu", "true"});
  refuse_unasked_fake_data(model, settings);
  Config config =
      Config::parse(model.config(), arguments.config.empty() ? model.folder() : Path(arguments.config), settings);
  refuse_another_model(model, config);
  const bool names_tokenizer = std::ranges::count(settings, "data.tokenizer", &Setting::key) > 0;
  if (!arguments.files.empty() && std::holds_alternative<TextConfig>(config.data) && !names_tokenizer &&
      !tokenizer_of(model)) {
    refuse("{} holds no tokenizer; name one with --set data.tokenizer=PATH", model.folder().string());
  }
  // Shorter samples leave the model as it is.
  if (const auto* text = config.model->as<TextModel>()) {
    const int64_t saved = saved_config.model->as<TextModel>()->max_context;
    if (text->max_context < saved)
      config = Config::from_resolved(config.resolved, {{"model.max_context", std::to_string(saved)}});
  }
  // Training text is not needed. Training images may tell how the others are labelled, but need not be at hand.
  if (const auto* pairs = std::get_if<ParallelTextConfig>(&config.data);
      pairs != nullptr && !pairs->eval.sources.empty()) {
    const auto& [sources, targets] = pairs->eval;
    std::vector files{Setting{"data.train", "{}"}, texts_setting(targets.empty() ? "data.train" : "data.train.source",
                                                                 {sources.begin(), sources.end()})};
    if (!targets.empty()) files.push_back(texts_setting("data.train.target", {targets.begin(), targets.end()}));
    return Config::from_resolved(config.resolved, files);
  }
  std::vector<Path> eval;
  if (const TokenStreamConfig* stream = token_stream_of(config.data)) eval = stream->eval;
  const auto* images = std::get_if<ImageFilesConfig>(&config.data);
  if (images != nullptr && !std::ranges::all_of(images->train, is_present) &&
      (images->format != ImageFilesConfig::Format::kTfRecord || images->first_label)) {
    eval = images->eval;
  }
  if (eval.empty()) return config;
  return Config::from_resolved(config.resolved, {texts_setting("data.train", {eval.begin(), eval.end()})});
}

}  // namespace lockstep::cli
