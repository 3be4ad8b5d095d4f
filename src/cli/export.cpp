#include "lockstep/hub/export.h"

#include "cli/model_settings.h"
#include "cli/setup.h"
#include "cli/text_input.h"
#include "lockstep/core/log.h"
#include "lockstep/train/run_files.h"
#include "lockstep/train/weights.h"

namespace lockstep::cli {
namespace {

void warn_of_what_the_processor_lacks(const Preprocessing& preprocessing) {
  if (preprocessing.resize == Preprocessing::Resize::kTimmCrop) {
    log::warn(
        "transformers' processor may cut its crop one pixel higher and further left than timm's; --set "
        "model.resize=crop makes `lockstep predict` do the same");
  }
  if (preprocessing.white_level) {
    log::warn("transformers' processor does not scale 16-bit images; give it round(255 x sample / {}) in 8 bits",
              *preprocessing.white_level);
  }
}

}  // namespace

ExitStatus run_export(const Arguments& arguments, const Cluster& cluster) {
  cluster.on_root([&] {
    refuse_a_models_place("the export", arguments.export_folder);
    const SavedModel model(arguments.model);
    std::vector<Setting> settings;
    std::ranges::transform(arguments.settings, std::back_inserter(settings), parse_setting);
    const Config config = config_without_data(model, settings);
    hub::require_exportable(config);
    const StateTable states = states_of(*config.model);
    model.check(states, SavedModel::Head::kMustFit);
    std::vector<State> tensors;
    std::ranges::copy_if(states, std::back_inserter(tensors), &State::is_of_model);

    const auto* classifier = config.model->as<ImageClassifier>();
    std::shared_ptr<const Tokenizer> tokenizer;
    if (classifier == nullptr) {
      tokenizer = arguments.tokenizer ? require_tokenizer(arguments, model) : open_tokenizer(model);
      const int64_t vocabulary = config.model->as<TextModel>()->vocabulary.value();
      if (arguments.tokenizer && tokenizer->vocabulary() > vocabulary) {
        refuse("--tokenizer {} has {} tokens, and the model only {}; name the one that it was trained with",
               *arguments.tokenizer, tokenizer->vocabulary(), vocabulary);
      }
      if (!tokenizer) log::warn("{} has no tokenizer; name one with --tokenizer to export it too", arguments.model);
    } else {
      warn_of_what_the_processor_lacks(classifier->preprocessing);
    }

    hub::Heritage heritage = model.heritage();
    if (tokenizer && arguments.tokenizer &&
        !is_tokenizer_of(model.folder(), read_tokenizer(*arguments.tokenizer).value()))
      heritage.forget_tokens();
    const DType dtype = !arguments.precision            ? heritage.dtype()
                        : arguments.precision == "bf16" ? DType::kBF16
                        : arguments.precision == "f16"  ? DType::kF16
                                                        : DType::kF32;
    const auto read = std::bind_front(&SavedModel::read, &model);
    hub::export_model(arguments.export_folder, {config, tensors, read, tokenizer.get(), heritage},
                      {dtype, arguments.shard_bytes});
    print_result(Record{{"model", model.folder().string()}, {"output", arguments.export_folder}}.json());
  });
  return ExitStatus::kDone;
}

}  // namespace lockstep::cli
