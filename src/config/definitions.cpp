#include "config/definitions.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <array>

#include "config/tuning_keys.h"
#include "lockstep/core/error.h"
#include "lockstep/core/units.h"
#include "lockstep/models/families.h"

namespace lockstep {
namespace {

/// Lists the families of these kinds for a message: "a", "b" or "c".
std::string families_of(const std::vector<ModelKind>& kinds) {
  std::vector<std::string> names;
  for (const Family& family : all_families()) {
    if (std::ranges::count(kinds, family.kind) > 0) names.push_back(quote(family.name));
  }
  const std::string last = names.back();
  names.pop_back();
  return names.empty() ? last : fmt::format("{} or {}", fmt::join(names, ", "), last);
}

TrainingDefaults defaults_of(const Config& config) {
  // Adapters start from nothing, so they take the rates of a new model. Preferences need far lower rates than text.
  TrainingDefaults defaults = config.model->training_defaults(config.pretrained.has_value());
  if (config.model->policy.lora) defaults.rate_divisor = 1;
  if (config.source_type->holds_preferences) defaults.rate_divisor *= 20;
  return defaults;
}

/// Reads the `model` section into `config`, and returns the model.
std::shared_ptr<const Model> read_model(Keys& in, Config& config) {
  config.family =
      &in.entry_of(Key("type", "The model's family", "required, unless `pretrained`").inheriting(Inheritance::kValue),
                   all_families());
  config.pretrained = in.path(
      Key("pretrained", "[A model to start from](pretrained.md#fine-tuning), which supplies the other keys' defaults")
          .free_after_training());
  const std::shared_ptr<Model> model = config.family->read(in);
  config.model = model;
  model->policy = read_parameter_policy(in, config);
  return model;
}

/// Fills in the source's type, and returns the source. Refuses a source that does not suit the model.
std::shared_ptr<const DataSource> read_data(Keys& in, Config& config) {
  const SourceType& type = in.entry_of({"type", "The format of the data"}, all_source_types());
  config.source_type = &type;
  if (type.suits(config.family->kind)) return type.read(in, {*config.model, config.pretrained.has_value()});
  std::vector<std::string> suitable;
  for (const SourceType& other : all_source_types()) {
    if (other.suits(config.family->kind)) suitable.push_back(quote(other.name));
  }
  refuse(R"(data.type "{}" holds {}, so model.type must be {}; for "{}", data.type must be {})", type.name, type.holds,
         families_of(type.kinds), config.family->name, fmt::join(suitable, " or "));
}

ImageTraining read_image_training(Keys& in) {
  using Choice = std::optional<bool>;
  return {
      .binary_loss = in.choice_of<Choice>(
          Key("loss",
              "For images: a softmax over the classes, or [a sigmoid for each](recipes.md#the-binary-loss). `auto` is "
              "`binary` if images have several labels")
              .with(Effect::kData),
          {{"auto", std::nullopt}, {"cross_entropy", false}, {"binary", true}}, std::nullopt),
      .binary_threshold =
          in.real(Key("binary_threshold",
                      "For the `binary` loss: targets above it become 1, and the others 0. 0: they stay as they are")
                      .with(Effect::kExperiment),
                  0, kFraction),
      .balances_classes =
          in.choice_of<Choice>(Key("class_weights",
                                   "For images: `balanced` gives [each class the same "
                                   "weight](pretrained.md#rare-classes) in the loss. `auto` does so with `pretrained`")
                                   .with(Effect::kExperiment),
                               {{"auto", std::nullopt}, {"balanced", true}, {"none", false}}, std::nullopt),
      .fits_head = in.flag(
          Key("fit_head",
              "For images: whether a new head is first [fitted on the frozen features](pretrained.md#a-new-head)")
              .with(Effect::kExperiment),
          true),
      .reports_images = in.flag(
          Key("report_images", "Whether [the report](evaluation.md#results-by-class) holds small copies of some images")
              .with(Effect::kNone),
          true)};
}

TrainConfig read_train(Keys& in, const Config& config) {
  using Precision = TrainConfig::Precision;
  TrainConfig train;
  train.steps = in.optional_integer({"steps", "The length of the run. `--set` of one length replaces the others",
                                     "this, `epochs` or `tokens` is required"},
                                    {.max = kMaxSteps});
  train.epochs = in.optional_real({"epochs", "The length as passes over the data, rounded up to whole steps",
                                   "this, `steps` or `tokens` is required"},
                                  kPositive);
  train.tokens =
      in.optional_integer({"tokens", "For text: the length as tokens that are predicted, rounded up to whole steps",
                           "this, `steps` or `epochs` is required"},
                          {.max = int64_t{1} << 60});
  for (const auto& [one, other] : {std::pair{"steps", "epochs"}, {"steps", "tokens"}, {"epochs", "tokens"}})
    in.refuse_both(one, other);
  if (train.tokens && (config.model->as<TextModel>() == nullptr || config.model->as<Classifier>() != nullptr)) {
    refuse("{} is for models of text that predict tokens; state train.steps or train.epochs", in.placed_name("tokens"));
  }
  train.batch_size =
      in.integer(Key("batch_size", "The samples in a step, over all ranks",
                     "128 images, or 32 with `pretrained`; 16 for text; 32 labeled texts; 64 pairs; 32 graphs")
                     .with(Effect::kExperiment),
                 defaults_of(config).batch_size);
  train.micro_batch_size = in.integer_or_auto(
      {"micro_batch_size",
       "The samples that a rank computes at once, which are also a `local` batch norm's group. The rest of the batch "
       "is accumulated. `auto` is the batch divided by the ranks, in as few equal accumulation steps as fit in memory, "
       "but at least 2 where such a batch norm sees 1x1 images"});
  train.recompute = in.flag_or_auto({"recompute",
                                     "[Activation checkpointing](long-sequences.md#saving-memory): computes "
                                     "activations again in place of keeping them. `auto`: if the job would not fit"});
  if (config.model->as<TextModel>() != nullptr)
    train.loss_chunk = in.integer_or_auto(
        {"loss_chunk", "For text: [the tokens whose logits exist at once](long-sequences.md#saving-memory)"});
  train.bleu =
      in.flag({"bleu", "Whether evaluation also [translates](long-sequences.md#translating), and scores BLEU"}, false);
  if (train.bleu && !config.data->has_reference_translations()) {
    refuse(R"({} scores translations, so data.type must be "parallel_text")", in.name("bleu"));
  }
  train.precision = in.choice_of(
      {"precision",
       "The type of the activations and of the weights that multiply them. `auto` is `bf16` where every "
       "rank's device multiplies it in hardware, or `state_precision` or `fp8` needs it. Otherwise training uses "
       "[`f16`](precision.md#f16) on a T4 or V100, and `f32` elsewhere"},
      {{"auto", Precision::kAuto}, {"f32", Precision::kF32}, {"bf16", Precision::kBF16}, {"f16", Precision::kF16}},
      Precision::kAuto);
  train.fp8 = in.flag({"fp8",
                       "In training, the linear layers of the model's blocks [multiply in fp8](precision.md#fp8). "
                       "Needs Ada or newer; the CPU emulates it"},
                      false);
  train.seed =
      in.integer(Key("seed", "The seed of the initial weights, the order of the data, augmentation and dropout")
                     .with(Effect::kExperiment),
                 0, {.min = 0, .max = std::numeric_limits<int64_t>::max()});
  train.label_smoothing =
      in.real(Key("label_smoothing", "The share of each label that is spread over all classes, in training only")
                  .with(Effect::kExperiment),
              0, kFraction);
  if (train.label_smoothing > 0 && config.family->kind == ModelKind::kGraphSearcher) {
    refuse("{} would reward parents that are not neighbours; leave it out", in.name("label_smoothing"));
  }
  if (config.source_type->holds_preferences) {
    train.dpo_beta = in.real(Key("dpo_beta",
                                 "For `preferences`: the factor of [DPO's rewards](chat.md#preferences). A higher one "
                                 "keeps the model nearer to its start")
                                 .with(Effect::kExperiment),
                             0.1, kPositive);
  }
  if (config.family->kind == ModelKind::kImageClassifier) train.images = read_image_training(in);
  in.null_is_zero("average");
  train.average = in.real({"average",
                           "The decay of [the weights' moving average](optimizers.md#an-average-of-the-weights), which "
                           "evaluation and export then use. 0: none"},
                          0, kFraction);
  train.log_every = in.integer_or_auto(
      Key("log_every", "The steps between `train` records. `auto` is 10, and fewer in a run of under 100 steps")
          .with(Effect::kNone));
  in.null_is_zero("eval_every");
  train.eval_every = in.integer(
      {"eval_every", "The steps between evaluations. 0: only after the last", "1000; 0 with `eval_every_epochs`"},
      in.has("eval_every_epochs") ? 0 : 1000, {.min = 0});
  train.eval_every_epochs =
      in.optional_real({"eval_every_epochs", "The epochs between evaluations, in place of `eval_every`"}, kPositive);
  if (train.eval_every > 0) in.refuse_both("eval_every", "eval_every_epochs");
  train.patience = in.optional_integer({"patience",
                                        "[Early stopping](evaluation.md#early-stopping): the evaluations with no new "
                                        "`checkpoint.best` after which the run is complete"});
  in.null_is_zero("verify_every");
  train.verify_every = in.integer_or_auto(
      Key("verify_every",
          "The steps between [checks of the devices' arithmetic](faults.md#steps-that-check-themselves). 0: never")
          .with(Effect::kNone),
      {.min = 0});
  train.timeout_seconds =
      in.real(Key("timeout_seconds",
                  "How long a rank may make no progress before [the watchdog](faults.md#the-watchdog) ends the job")
                  .with(Effect::kNone),
              300, {.max = 1e7, .above_min = true});
  train.time_limit_minutes = in.optional_real(
      Key("time_limit_minutes", "A limit for each launch, which [saves and exits](faults.md#stopping-well) before then")
          .with(Effect::kNone),
      kPositive);
  train.reproducible = in.flag(
      {"reproducible", "Gives [the same bits on any number of ranks](faults.md#the-same-bits-on-any-number-of-ranks)"},
      false);
  if (train.reproducible && config.model->batch_norm() == BatchNormMode::kSynchronized) {
    refuse(
        R"(model.batch_norm "synchronized" makes its group depend on the ranks, and so cannot combine with {}; set it to "local")",
        in.name("reproducible"));
  }
  if (train.reproducible && !train.micro_batch_size) {
    refuse("{} needs a number for {}, since \"auto\" depends on the ranks", in.name("reproducible"),
           in.name("micro_batch_size"));
  }
  // Sharding changes no more than the rounding, so it is no reason to refuse a finished run's command.
  train.shard_optimizer = in.flag_or_auto(Key("shard_optimizer",
                                              "Each rank [keeps a share](sharding.md) of the masters, the gradient "
                                              "sums and the optimizer's state. `auto`: if "
                                              "the job would not fit. `false` also turns `shard_weights: auto` off")
                                              .with(Effect::kNone));
  train.shard_weights = in.flag_or_auto(Key("shard_weights",
                                            "ZeRO-3 or FSDP: each rank [keeps a share](sharding.md) of the working "
                                            "weights too, whatever `shard_optimizer` "
                                            "says. `auto`: if the job would not fit otherwise")
                                            .with(Effect::kNone));
  train.shard_ranks = in.integer_or_auto(
      Key("shard_ranks",
          "The most ranks that [share one copy](sharding.md#across-hosts) of a sharded model. `auto`: those of as few "
          "hosts as the memory needs")
          .with(Effect::kNone));
  train.bf16_state =
      in.choice({"state_precision",
                 "The type of the matrices' masters, gradient sums and optimizer state. `bf16` [halves their "
                 "memory](sharding.md#state-in-bf16), and does not go with `reproducible`"},
                {"f32", "bf16"}, 0) == 1;
  if (train.reproducible && train.bf16_state) {
    refuse(R"({} "bf16" rounds each rank's sum, and so cannot combine with {}; turn one off)",
           in.name("state_precision"), in.name("reproducible"));
  }
  train.bf16_gradients =
      in.choice({"gradient_precision",
                 "The type in which gradients [travel between the ranks](clusters.md#less-memory-and-less-traffic). "
                 "`bf16` does not go with `reproducible`"},
                {"f32", "bf16"}, 0) == 1;
  if (train.reproducible && train.bf16_gradients) {
    refuse(R"({} "bf16" rounds each rank's sum, and so cannot combine with {}; turn one off)",
           in.name("gradient_precision"), in.name("reproducible"));
  }
  return train;
}

ContinualConfig read_continual(Keys& in, const Config& config) {
  if (config.family->kind != ModelKind::kImageClassifier && !in.is_for_catalog())
    refuse("continual splits images by class, so model.type must be {}", families_of({ModelKind::kImageClassifier}));
  in.require("tasks", "the number of tasks into which to split the classes");
  const ContinualConfig continual{
      in.integer({"tasks", "The number of tasks into which the classes are split"}, 0, {.max = 1000}),
      in.flag({"mask_classes", "Whether training sees only the current task's logits"}, true),
      in.optional_integer({"samples_per_class", "Trains on only the first so many images of each class", "all"}),
      in.optional_integer(
          {"eval_samples_per_class", "Evaluates on only the first so many images of each class", "all"})};
  if (continual.mask_classes && config.train.label_smoothing > 0) {
    refuse("train.label_smoothing would reward the classes that {} hides; turn one off", in.name("mask_classes"));
  }
  return continual;
}

BestConfig read_best(Keys& in) {
  constexpr std::array kLowerIsBetter{"loss", "perplexity", "bits_per_byte", "forgetting"};
  BestConfig best{in_lower_case(in.text({"metric", "The field of the `eval` records that decides"}, "loss")),
                  in.text({"set", "The [named set](evaluation.md#named-sets) whose records decide", "the first"}, "")};
  best.highest = in.choice_of({"mode", "Whether the lowest or the highest value is the best",
                               "`min` for `loss`, `perplexity`, `bits_per_byte` and `forgetting`; else `max`"},
                              {{"min", false}, {"max", true}}, std::ranges::count(kLowerIsBetter, best.metric) == 0);
  return best;
}

CheckpointConfig read_checkpoint(Keys& in, const TrainConfig& train) {
  if (train.patience) in.default_section("best");
  in.null_is_zero("every_steps");
  in.null_is_zero("every_minutes");
  in.null_is_zero("keep_every_steps");
  return {.every_steps = in.integer({"every_steps", "The steps between checkpoints. 0: not by steps"}, 0, {.min = 0}),
          .every_minutes = in.real({"every_minutes", "The minutes between checkpoints. 0: not by the clock"}, 10),
          .keep = in.integer({"keep", "How many of the newest checkpoints stay"}, 3),
          .keep_every_steps = in.integer(
              {"keep_every_steps", "Saves at each multiple of this step, and never prunes those checkpoints. 0: none"},
              0, {.min = 0}),
          .best = in.optional_section({"best",
                                       "Saves the best evaluated model as `checkpoints/best`, which [the run folder "
                                       "then stands for](checkpoints.md#which-checkpoints-stay)",
                                       "none; the lowest loss with `train.patience`"},
                                      read_best),
          .async = in.flag({"async", "Copies the tensors to the host's memory, and writes them while training goes on"},
                           false)};
}

CudaConfig read_cuda(Keys& in) {
  using enum CudaConfig::Attention;
  return {
      .tf32 = in.flag({"tf32", "In f32, lets convolutions and matrix products round their operands to TF32"}, false),
      .deterministic = in.flag({"deterministic", "Allows only algorithms whose results repeat"}, true),
      .autotune =
          in.flag({"autotune", "Times the algorithms that cuDNN and cuBLASLt suggest. `false`: takes the first"}, true),
      .graphs = in.flag({"graphs", "Captures each program as a CUDA graph. `false`: waits after each launch"}, true),
      .self_test = in.flag({"self_test",
                            "[Checks the kernels](cuda.md#what-a-job-checks-before-it-starts) before their first use "
                            "on a kind of card. `false`: runs even one that is wrong, for debugging"},
                           true),
      .attention = in.choice_of({"attention",
                                 "Whose kernel computes attention. `auto`: cuDNN's [where it is "
                                 "safe](cuda.md#attention), and else Lockstep's own"},
                                {{"auto", kAuto}, {"cudnn", kCudnn}, {"own", kOwn}}, kAuto),
      .fusions =
          in.flag_or_auto({"fusions",
                           "Whether training uses the [rewrites that save memory traffic](cuda.md#fusions). `auto`: on "
                           "a card, unless the run began without them. `true` applies them on the CPU too"})};
}

}  // namespace

Config read_definitions(Keys& root, const Path& default_output_dir) {
  root.require("model", "an object whose `type` is the model's family");
  root.require("data", R"(for example {"type": "fake"})");
  Config config;
  config.model =
      root.section(Key("model", "[The model to train](models.md): its family and its size, or a pretrained one")
                       .with(Effect::kExperiment),
                   [&](Keys& in) { return read_model(in, config); });
  config.data = root.section(
      Key("data", "[The data to train and evaluate on](data.md). Relative paths start from the current folder")
          .with(Effect::kData),
      [&](Keys& in) { return read_data(in, config); });
  config.train = root.section({"train", "How long to train, and in what batches"},
                              [&](Keys& in) { return read_train(in, config); });
  config.continual = root.optional_section(
      Key("continual", "Optional, for models of images: [a sequence of tasks](research.md#a-sequence-of-tasks)")
          .with(Effect::kData),
      [&](Keys& in) { return read_continual(in, config); });
  config.optimizer = root.section(
      Key("optimizer", "[The rule](optimizers.md) that changes the weights").with(Effect::kExperiment), [&](Keys& in) {
        return read_optimizer(in, {defaults_of(config), config.train.batch_size});
      });
  config.schedule = root.section({"schedule",
                                  "The learning rate rises in a straight line to its peak, which it reaches at the "
                                  "last warm-up step, and then follows `type`"},
                                 [&](Keys& in) { return read_schedule(in, config.optimizer.peak_learning_rate()); });
  config.checkpoint = root.section(
      {"checkpoint", "[When to save](checkpoints.md). The last step is always logged, evaluated and saved"},
      [&](Keys& in) { return read_checkpoint(in, config.train); });
  if (config.checkpoint.best && config.checkpoint.best->metric == "bleu" && !config.train.bleu) {
    refuse(R"(checkpoint.best.metric is "bleu", which is not measured; set train.bleu to true)");
  }
  config.cuda =
      root.section({"cuda", "Settings of [the CUDA backend](cuda.md). The CPU backend ignores them"}, read_cuda);
  if (config.train.patience && config.continual)
    refuse("train.patience would end the run within a task of `continual`; remove one");
  config.output_dir =
      root.path(Key("output_dir", "The path of the [run folder](checkpoints.md), or `null` to train and write nothing",
                    "`runs/` and the config's name")
                    .with(Effect::kNone),
                default_output_dir);
  root.finish();
  // Checked last, so that a misspelt key is reported as a misspelling.
  if (!config.train.steps && !config.train.epochs && !config.train.tokens)
    refuse("one of train.steps, train.epochs and train.tokens is required");
  return config;
}

}  // namespace lockstep
