#include "hub/descriptions.h"

#include <fmt/ranges.h>

#include <regex>
#include <sstream>

#include "lockstep/models/families.h"

namespace lockstep::hub {
namespace {

/// Caps the default context: most models take far more tokens than anyone would fine-tune them on.
constexpr int kUsualContext = 1024;

/// WordNet's words for ImageNet's classes, a line each.
constexpr const char* kImageNetClasses =
#include <imagenet_classes.txt.inc>
    ;

/// Converts class names to a list. `names` is a list, or an object whose keys are the labels.
Json class_names(const Json& names) {
  if (names.is_array()) return names;
  Json list = Json::array();
  for (std::size_t label = 0; label < names.size(); ++label) list.push_back(names.at(std::to_string(label)));
  return list;
}

Json imagenet_class_names() {
  Json names = Json::array();
  std::istringstream lines(kImageNetClasses);
  for (std::string line; std::getline(lines, line);) names.push_back(line);
  return names;
}

std::pair<const Family*, HubForm> find_form(const Json& config) {
  const bool is_timm = config.contains("architecture");
  const char* key = is_timm ? "architecture" : "model_type";
  const auto name = config.at(key).get<std::string>();
  std::vector<std::string> supported;
  for (const Family& family : all_families()) {
    for (HubForm& form : family.hub_forms != nullptr ? family.hub_forms() : std::vector<HubForm>{}) {
      if (is_timm != (form.library == HubForm::Library::kTimm)) continue;
      if (name.size() <= 100 && std::regex_match(name, std::regex(form.model_type))) return {&family, std::move(form)};
      supported.emplace_back(form.model_type);
    }
  }
  refuse(R"({} is "{:.100}", and only {} are supported)", key, name, fmt::join(supported, ", "));
}

void check_requirements(const HubForm& form, const Json& config) {
  for (const auto& [key, values] : form.required) {
    if (std::ranges::count(values, value_of(config, key, values.front())) == 0) require(config, key, values.front());
  }
}

constexpr const char* kMultiLabel = "multi_label_classification";

void import_transformers_classifier(const Json& config, ModelKind kind, Json& model) {
  if (kind == ModelKind::kImageClassifier && value_of(config, "problem_type", "") == kMultiLabel) {
    model["multi_label"] = true;
  } else {
    require(config, "problem_type", "single_label_classification");
  }
  require(config, "is_causal", false);
  // transformers writes no labels for its default, two classes that have no names.
  model["class_names"] = class_names(value_of(config, "id2label", Json::array()));
  model["classes"] =
      model["class_names"].empty() ? value_of(config, "num_labels", 2) : Json(model["class_names"].size());
}

void import_timm_classifier(const HubForm& form, const Json& config, Json& model) {
  Json arguments = value_of(config, "model_args", Json::object());
  check_requirements(form, arguments);
  for (const HubForm::Requirement& checked : form.required) arguments.erase(checked.key);
  for (const char* key : form.other_arguments) arguments.erase(key);
  for (const HubForm::KeyPair& key : form.keys) {
    if (arguments.contains(key.theirs)) model[key.ours] = arguments[key.theirs];
    arguments.erase(key.theirs);
  }
  // These arguments are implied by the tensors' shapes, or matter only to timm's own training.
  for (const char* key : {"in_chans", "num_classes", "img_size", "drop_rate", "drop_path_rate"}) arguments.erase(key);
  if (!arguments.empty()) refuse("model_args has {:.100}, which is not supported", arguments.dump());
  const Json settings = value_of(config, "pretrained_cfg", config);
  read_timm_preprocessing(settings, model);

  // timm's folders leave ImageNet's labels out, and count a model without a head as one of no classes.
  const Json classes = value_of(config, "num_classes", value_of(settings, "num_classes", 1000));
  const bool imagenet =
      classes == 1000 && value_of(settings, "tag", "").get<std::string>().find("in1k") != std::string::npos;
  model["multi_label"] = value_of(config, "multi_label", false);
  model["classes"] = classes == 0 ? Json(2) : classes;
  model["class_names"] =
      class_names(value_of(config, "label_names", imagenet ? imagenet_class_names() : Json::array()));
}

void export_classifier(const Classifier& classifier, Json& config) {
  if (classifier.multi_label) config["problem_type"] = kMultiLabel;
  for (int64_t label = 0; label < classifier.classes; ++label) {
    config["id2label"][std::to_string(label)] = classifier.name_of(label);
    config["label2id"][classifier.name_of(label)] = label;
  }
}

void export_special_tokens(const Tokenizer* tokenizer, Json& config) {
  // Write explicit nulls, since transformers fills in missing token ids with those of the family's first model.
  config["bos_token_id"] = config["eos_token_id"] = nullptr;
  if (tokenizer == nullptr) return;
  if (const auto end = tokenizer->end_of_text()) config["bos_token_id"] = config["eos_token_id"] = *end;
  if (const auto start = tokenizer->start_of_text()) config["bos_token_id"] = *start;
}

}  // namespace

Imported import_config(Json config) {
  require(config, "quantization_config", nullptr);
  auto [family, form] = find_form(config);
  if (form.normalize) form.normalize(config);
  check_requirements(form, config);
  Json model{{"type", family->name}};
  for (const auto& [ours, theirs, their_default] : form.keys) {
    if (const Json value = value_of(config, theirs, their_default); !value.is_null()) model[ours] = value;
  }
  if (form.import_more) form.import_more(config, model);

  if (form.library == HubForm::Library::kTimm) {
    import_timm_classifier(form, config, model);
  } else if (family->kind == ModelKind::kImageClassifier) {
    import_transformers_classifier(config, family->kind, model);
    model["channels"] = value_of(config, "num_channels", 3);
  } else if (family->kind == ModelKind::kTextEncoder) {
    import_transformers_classifier(config, family->kind, model);
    model["context"] = model["max_context"];
  } else if (family->kind == ModelKind::kTextDecoder) {
    require(config, "is_causal", true);
    model["context"] = std::min(model["max_context"], Json(kUsualContext));
  } else {
    fail("a model of {}'s kind cannot be imported", family->name);
  }
  return {std::move(form), std::move(model)};
}

HubForm form_of(const Json& config) { return find_form(config).second; }

HubForm form_to_export(const Family& family, HubForm::Library library) {
  for (HubForm& form : family.hub_forms != nullptr ? family.hub_forms() : std::vector<HubForm>{}) {
    if (form.library == library) return std::move(form);
  }
  if (library == HubForm::Library::kTimm)
    refuse("timm has only models of images, and this is a {}; leave --format out", family.name);
  std::vector<const char*> names;
  for (const Family& other : all_families()) {
    if (other.hub_forms != nullptr) names.push_back(other.name);
  }
  refuse("only {} can be exported; a checkpoint's model.safetensors holds the weights of any model",
         fmt::join(names, ", "));
}

Json export_config(const Config& config, const Tokenizer* tokenizer) {
  const HubForm form = form_to_export(*config.family);
  Json model = config.value("model");
  if (const auto* text = config.model->as<TextModel>()) model["max_context"] = text->max_context;
  Json theirs{{"architectures", {form.architecture}}, {"model_type", form.model_type}};
  for (const auto& [key, values] : form.required) theirs[key] = values.front();
  for (const auto* keys : {&form.keys, &form.exported_keys}) {
    for (const HubForm::KeyPair& key : *keys) theirs[key.theirs] = model.at(key.ours);
  }
  if (form.export_more) form.export_more(model, theirs);
  if (const auto* images = config.model->as<ImageClassifier>())
    theirs["num_channels"] = images->preprocessing.channels.value();
  if (const auto* classifier = config.model->as<Classifier>()) {
    export_classifier(*classifier, theirs);
  } else {
    export_special_tokens(tokenizer, theirs);
  }
  return theirs;
}

Json export_timm_config(const Config& config) {
  const HubForm form = form_to_export(*config.family, HubForm::Library::kTimm);
  const Json model = config.value("model");
  const ImageClassifier& classifier = *config.model->as<ImageClassifier>();
  Json theirs{{"num_classes", classifier.classes.value()},
              {"model_args", {{"in_chans", classifier.preprocessing.channels.value()}}},
              {"pretrained_cfg", write_timm_preprocessing(classifier)}};
  for (const HubForm::KeyPair& key : form.keys) theirs["model_args"][key.theirs] = model.at(key.ours);
  form.export_more(model, theirs);
  for (int64_t label = 0; label < classifier.classes; ++label)
    theirs["label_names"].push_back(classifier.name_of(label));
  if (classifier.multi_label) theirs["multi_label"] = true;
  return theirs;
}

}  // namespace lockstep::hub
