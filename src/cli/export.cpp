#include "cli/setup.h"
#include "lockstep/core/log.h"
#include "lockstep/train/saved_model.h"
#include "lockstep/train/weights.h"

namespace lockstep::cli {
namespace {

/// The tensors that a folder from the hub has under our names.
TensorTypes tensors_of_model(const Config& config) {
  const Task task = make_inference_task(config, {});
  StateTable states;
  Builder builder{states};
  const Scope scope(builder);
  const TensorType& image = task.data.layout.input;
  const Value inputs = scope.transfer("inputs", {image.dtype, image.shape.prepended(1)});
  task.objective(scope, inputs, scope.transfer("labels", i32({1})));
  return model_tensors(states);
}

}  // namespace

ExitStatus run_export(const Arguments& arguments, const Cluster& cluster) {
  cluster.on_root([&] {
    const SavedModel model(arguments.model);
    const Config config = Config::from_resolved(model.config());
    const TensorTypes tensors =
        model.checkpoint() != nullptr ? model.checkpoint()->model().tensors() : tensors_of_model(config);
    model.check(tensors, SavedModel::Head::kMustFit);
    hub::export_model(arguments.export_folder, config.model, tensors,
                      [&](const std::string& name) { return model.read(name, tensors.at(name).shape); });
    if (classifier_of(config.model)->preprocessing.resize == Preprocessing::Resize::kTimmCrop) {
      log::info("transformers' processor may cut its crop one pixel higher and further left than timm's");
    }
    print_result(Record{{"model", model.folder().string()}, {"output", arguments.export_folder}}.json());
  });
  return ExitStatus::kDone;
}

}  // namespace lockstep::cli
