#include "lockstep/hub/export.h"

#include "cli/commands/declare.h"
#include "cli/model_settings.h"
#include "cli/setup.h"
#include "cli/text_input.h"
#include "lockstep/core/log.h"
#include "lockstep/core/units.h"
#include "lockstep/onnx/export.h"
#include "lockstep/replica/weights.h"
#include "lockstep/saved/run_files.h"

namespace lockstep::cli {
namespace {

struct ExportArguments {
  std::string model;
  std::string output;
  std::optional<std::string> format;
  std::optional<std::string> precision;
  int64_t shard_bytes = 5'000'000'000;
  std::optional<std::string> tokenizer;
  std::vector<std::string> settings;
};

const std::map<std::string, DType> kExportedTypes{{"f32", DType::kF32}, {"bf16", DType::kBF16}, {"f16", DType::kF16}};

void warn_of_what_timm_lacks(const Config& config) {
  constexpr double kTimmsEpsilon = 1e-6;
  if (const Json epsilon = config.value("model.norm_epsilon"); !epsilon.is_null() && epsilon != kTimmsEpsilon) {
    log::warn(
        "timm's norms have an epsilon of 1e-06, and this model's {}, so the logits may differ a little; to avoid that, "
        "train with model.norm_epsilon 1e-06",
        epsilon.dump());
  }
}

void warn_of_what_the_processor_lacks(const Preprocessing& preprocessing, bool is_timm) {
  if (is_timm && preprocessing.resize != Preprocessing::Resize::kTimmCrop && !preprocessing.stretches()) {
    log::info(
        "timm may cut its crop one pixel lower and further right; --set model.resize=timm_crop makes `lockstep "
        "predict` do the same");
  }
  if (!is_timm && preprocessing.resize == Preprocessing::Resize::kTimmCrop) {
    log::warn(
        "transformers' processor may cut its crop one pixel higher and further left than timm's; --set "
        "model.resize=crop makes `lockstep predict` do the same");
  }
  if (preprocessing.white_level) {
    log::warn("{} does not scale 16-bit images; give it round(255 x sample / {}) in 8 bits",
              is_timm ? "timm's transform" : "transformers' processor", *preprocessing.white_level);
  }
}

class ExportCommand final : public Command {
 public:
  explicit ExportCommand(CLI::App& command) {
    add_model(command, arguments_.model);
    command.add_option("OUT", arguments_.output, "A new or empty folder, or a file whose name ends in .onnx")
        ->required();
    command
        .add_option(
            "--format", arguments_.format,
            "By default transformers, or onnx for such a name. peft has the adapters alone, and the others merge them")
        ->transform(one_of({"transformers", "peft", "timm", "onnx"}));
    command
        .add_option("--precision", arguments_.precision,
                    "Of the weights; by default that of the folder that they came from, but f32 after LoRA")
        ->transform(one_of({"f32", "bf16", "f16"}));
    command
        .add_option("--shard-size", arguments_.shard_bytes, "Split the weights into files of this size; 5GB by default")
        ->transform(CLI::AsSizeValue(/*kb_is_1000=*/true).description(""))
        ->type_name("SIZE");
    add_tokenizer(command, arguments_.tokenizer);
    add_settings(command, arguments_.settings);
  }

  ExitStatus run(const Invocation& invocation) const override {
    const Cluster& cluster = invocation.cluster;
    cluster.on_root([&] {
      const bool is_named_onnx = in_lower_case(Path(arguments_.output).extension()) == ".onnx";
      const std::string format = arguments_.format.value_or(is_named_onnx ? "onnx" : "transformers");
      if (is_named_onnx && format != "onnx")
        refuse("--format {} writes a folder, and {} names an ONNX file; change one", format, arguments_.output);
      if (format != "onnx") refuse_a_models_place("the export", arguments_.output);
      const SavedModel model(arguments_.model, stated_base(parse_settings(arguments_.settings)));
      Config config = config_without_data(model, parse_settings(arguments_.settings));
      const bool has_adapters = config.model->policy.lora.has_value();
      const bool writes_adapters = format == "peft";
      if (writes_adapters && !has_adapters)
        refuse("--format peft writes adapters, and {} has none; leave it out", model.folder().string());
      if (writes_adapters && config.model->policy.quantizes)
        log::warn("these adapters were trained on a base in NF4; load it so too, or export the merged model");
      if (!writes_adapters) config = config.with({{"model.lora", nullptr}, {"model.frozen_precision", "auto"}});
      if (format == "onnx") return export_onnx(model, config);
      const auto library = format == "timm" ? HubForm::Library::kTimm : HubForm::Library::kTransformers;
      hub::require_exportable(config, library);
      const StateTable states = states_of(*config.model);
      model.check(states, SavedModel::Head::kMustFit);
      std::vector<State> tensors;
      std::ranges::copy_if(states, std::back_inserter(tensors), [&](const State& state) {
        return state.is_of_model() && !(writes_adapters && model.has_from_root(state));
      });

      const auto* classifier = config.model->as<ImageClassifier>();
      std::shared_ptr<const Tokenizer> tokenizer;
      if (classifier == nullptr) {
        tokenizer = arguments_.tokenizer ? require_tokenizer(arguments_.tokenizer, model) : open_tokenizer(model);
        const int64_t vocabulary = config.model->as<TextModel>()->vocabulary.value();
        if (arguments_.tokenizer && tokenizer->vocabulary() > vocabulary) {
          refuse("--tokenizer {} has {} tokens, and the model only {}; name the one that it was trained with",
                 *arguments_.tokenizer, tokenizer->vocabulary(), vocabulary);
        }
        if (!tokenizer) log::warn("{} has no tokenizer; name one with --tokenizer to export it too", arguments_.model);
      } else {
        warn_of_what_the_processor_lacks(classifier->preprocessing, format == "timm");
        if (format == "timm") warn_of_what_timm_lacks(config);
      }

      hub::SourceMetadata metadata = model.source_metadata();
      if (tokenizer && arguments_.tokenizer &&
          !is_tokenizer_of(model.folder(), read_tokenizer(*arguments_.tokenizer).value()))
        metadata.forget_tokens();
      // Rounding a merged weight to 16 bits would lose much of what the adapters add to it.
      const DType usual = has_adapters ? DType::kF32 : metadata.dtype();
      const DType dtype = arguments_.precision ? kExportedTypes.at(*arguments_.precision) : usual;
      const auto read = std::bind_front(&SavedModel::read, &model);
      hub::export_model(arguments_.output, {config, tensors, read, tokenizer.get(), metadata},
                        {dtype, arguments_.shard_bytes,
                         writes_adapters ? std::optional(model.root_folder()) : std::nullopt, library});
      announce(model);
    });
    return ExitStatus::kDone;
  }

 private:
  void export_onnx(const SavedModel& model, const Config& config) const {
    const auto* classifier = config.model->as<ImageClassifier>();
    if (classifier == nullptr)
      refuse("only models of images can be exported to ONNX, and this is a {}", config.family->name);
    if (arguments_.precision.value_or("f32") != "f32") refuse("an ONNX file is written in f32; leave --precision out");
    if (const Path file = arguments_.output; is_present(file) && (file.extension() != ".onnx" || is_directory(file)))
      refuse("{} exists, and only a .onnx file is overwritten; name another", arguments_.output);
    model.check(states_of(*config.model), SavedModel::Head::kMustFit);
    onnx_export::write_model(arguments_.output, *classifier, std::bind_front(&SavedModel::read, &model));
    announce(model);
  }

  void announce(const SavedModel& model) const {
    print_result(Record{{"model", model.folder().string()}, {"output", arguments_.output}}.json());
  }

  ExportArguments arguments_;
};

}  // namespace

CommandType export_command() {
  return {.name = "export",
          .description = "Write a model for transformers, PEFT or timm, or as ONNX",
          .declare = CommandType::make<ExportCommand>};
}

}  // namespace lockstep::cli
