#include "config/definitions.h"

#include <fmt/ranges.h>

#include <algorithm>

#include "lockstep/core/error.h"
#include "lockstep/models/families.h"

namespace lockstep {
namespace {

constexpr int64_t kMaxSteps = 1'000'000'000;

TrainingDefaults defaults_of(const Config& config) {
  return config.model->training_defaults(config.pretrained.has_value());
}

/// Fills in the family, the model and its two keys that every family has. Returns the globs of model.freeze.
std::vector<std::string> read_model(Keys& in, Config& config) {
  std::vector<std::string> names;
  for (const Family& family : all_families()) names.emplace_back(family.name);
  config.family = &all_families()[in.choice(
      Key("type", "The model's family", "required, unless `pretrained`").inheriting(Inheritance::kValue), names)];
  config.pretrained = in.path(
      {"pretrained", "[A model to start from](pretrained.md#fine-tuning), which supplies the other keys' defaults"});
  config.model = config.family->read(in);
  return in.texts(
      Key("freeze", "Globs of the parameters that do not train", "none; with `prompts`, all but those and the head")
          .inheriting(Inheritance::kNothing),
      defaults_of(config).freeze);
}

TrainConfig read_train(Keys& in, const Config& config) {
  TrainConfig train;
  train.steps = in.optional_integer(
      {"steps", "The length of the run. `--set` of one replaces the other", "this or `epochs` is required"},
      {.max = kMaxSteps});
  train.epochs = in.optional_real(
      {"epochs", "The length as passes over the data, rounded up to whole steps", "this or `steps` is required"},
      kPositive);
  in.refuse_both("steps", "epochs");
  train.batch_size = in.integer(Key("batch_size", "The samples in a step, over all ranks",
                                    "128 images, or 32 with `pretrained`; 16 for text; 64 pairs; 32 graphs")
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
  if (train.bleu && !std::holds_alternative<ParallelTextConfig>(config.data)) {
    refuse(R"({} scores translations, so data.type must be "parallel_text")", in.name("bleu"));
  }
  train.precision = static_cast<TrainConfig::Precision>(
      in.choice({"precision",
                 "The type of the activations and of the weights that multiply them. `auto` is `bf16` where every "
                 "rank's device multiplies it in hardware"},
                {"auto", "f32", "bf16"}, 0));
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
  train.log_every = in.integer({"log_every", "The steps between `train` records"}, 10);
  in.null_is_zero("eval_every");
  train.eval_every =
      in.integer({"eval_every", "The steps between evaluations. 0: only after the last"}, 1000, {.min = 0});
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
  train.shard_optimizer = in.flag({"shard_optimizer",
                                   "ZeRO stage 1: each rank [keeps a share of the optimizer's "
                                   "state](clusters.md#less-memory-and-less-traffic). Not with Adafactor"},
                                  false);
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

OptimizerConfig read_optimizer(Keys& in, const Config& config) {
  using Type = OptimizerConfig::Type;
  const TrainingDefaults defaults = defaults_of(config);
  const double gentler = defaults.rate_divisor;
  const auto learning_rate = [](const char* default_text) {
    return Key("learning_rate", "The schedule's peak. With `pretrained`, and no `prompts`, the default is a tenth",
               default_text);
  };
  const std::vector<std::string> names{"sgd", "adam", "adamw", "adafactor"};
  OptimizerConfig optimizer;
  optimizer.type =
      static_cast<Type>(in.choice({"type", "The update rule", "[the family's](models.md#training-defaults)"}, names,
                                  static_cast<int>(std::ranges::find(names, defaults.optimizer) - names.begin())));

  if (optimizer.type == Type::kSgd) {
    const auto batch = static_cast<double>(std::min<int64_t>(config.train.batch_size, 128));
    optimizer.learning_rate =
        in.real(learning_rate("0.1, and less in proportion below a batch of 128"), batch / (1280 * gentler));
    optimizer.weight_decay =
        in.real({"weight_decay", "The decay of weights and embeddings. Gains and biases do not decay"}, 5e-4);
    optimizer.momentum = in.real({"momentum", "The share of the velocity that each step keeps"}, 0.9, kFraction);
    optimizer.nesterov = in.flag({"nesterov", "Whether the momentum is Nesterov's"}, false);
    if (optimizer.nesterov && optimizer.momentum == 0) {
      refuse("{} needs {} above 0", in.name("nesterov"), in.name("momentum"));
    }
  } else if (optimizer.type == Type::kAdafactor) {
    if (config.train.shard_optimizer) {
      refuse(
          R"(train.shard_optimizer cannot combine with {} "adafactor", which needs whole tensors and has little state to shard; turn it off)",
          in.name("type"));
    }
    optimizer.learning_rate = in.real(learning_rate("0.03, of each tensor's own size"), 0.03 / gentler);
    optimizer.weight_decay =
        in.real({"weight_decay", "The decay of weights and embeddings. Gains and biases do not decay"}, 0);
  } else {
    optimizer.learning_rate =
        in.real(learning_rate("0.001; for text 0.384 / `width`, at most 0.003"), defaults.adam_learning_rate / gentler);
    optimizer.weight_decay =
        in.real({"weight_decay", "The decay of weights and embeddings. Gains and biases do not decay"},
                optimizer.type == Type::kAdamW ? 0.1 : 0);
    const std::vector<double> betas =
        in.reals({"betas", "The decay rates of the two moments", "[0.9, 0.999]; [0.9, 0.95] for text"},
                 {0.9, defaults.adam_beta2}, kFraction);
    if (betas.size() != 2) {
      refuse("{} must be two numbers, such as [0.9, 0.95], got {}", in.name("betas"), betas.size());
    }
    optimizer.beta1 = betas[0];
    optimizer.beta2 = betas[1];
    optimizer.epsilon = in.real({"epsilon", "Added to the root of the second moment"}, 1e-8, {.min = 1e-30, .max = 1});
  }
  in.null_is_zero("clip_norm");
  optimizer.clip_norm = in.real({"clip_norm", "The largest norm of all gradients together. 0: no clipping",
                                 "[the family's](models.md#training-defaults)"},
                                defaults.clip_norm);
  return optimizer;
}

ScheduleConfig read_schedule(Keys& in, const OptimizerConfig& optimizer) {
  using Type = ScheduleConfig::Type;
  ScheduleConfig schedule;
  schedule.type = static_cast<Type>(in.choice(
      {"type",
       "The shape after the warm-up. `cosine` and `linear` reach the final rate just after the last step. `rsqrt` is "
       "the peak x sqrt(warm-up steps / step)"},
      {"constant", "cosine", "linear", "rsqrt", "step", "warmup_stable_decay"}, static_cast<int>(Type::kCosine)));
  schedule.warmup_steps = in.optional_integer(
      {"warmup_steps", "The length of the warm-up", "a tenth of the run, at most 100; 0 for `constant`"},
      {.min = 0, .max = kMaxSteps});
  schedule.warmup_epochs = in.optional_real({"warmup_epochs", "That length in epochs, in place of `warmup_steps`"});
  in.refuse_both("warmup_steps", "warmup_epochs");
  schedule.final_learning_rate =
      in.real({"final_learning_rate", "The rate at the end, which is also a floor for `rsqrt` and `step`"}, 0);
  if (schedule.final_learning_rate > optimizer.learning_rate) {
    refuse("{} ({}) must not be above optimizer.learning_rate ({})", in.name("final_learning_rate"),
           schedule.final_learning_rate, optimizer.learning_rate);
  }
  if (schedule.type == Type::kStep) {
    schedule.milestones =
        in.reals({"milestones", "After each of these fractions of the run, the rate is multiplied by `factor`"},
                 {0.5, 0.75}, {.max = 1, .above_min = true, .below_max = true});
    schedule.factor =
        in.real({"factor", "What the rate is multiplied by at each milestone"}, 0.1, {.max = 1, .above_min = true});
  }
  if (schedule.type == Type::kWarmupStableDecay) {
    schedule.decay_fraction =
        in.real({"decay_fraction", "The last share of the run, over which the rate falls in a straight line"}, 0.2,
                {.max = 1, .above_min = true});
  }
  return schedule;
}

BestConfig read_best(Keys& in) {
  const std::vector<std::string> metrics{"loss", "accuracy", "bleu"};
  const std::string& metric =
      metrics[in.choice({"metric", "The field of the `eval` records that decides"}, metrics, 0)];
  return {metric,
          in.choice({"mode", "Whether the lowest or the highest value is the best", "`min` for the loss, else `max`"},
                    {"min", "max"}, metric == "loss" ? 0 : 1) == 1};
}

CheckpointConfig read_checkpoint(Keys& in) {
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
                                       "then stands for](checkpoints.md#which-checkpoints-stay)"},
                                      read_best),
          .async = in.flag({"async", "Copies the tensors to the host's memory, and writes them while training goes on"},
                           false)};
}

CudaConfig read_cuda(Keys& in) {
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
      .attention =
          static_cast<CudaConfig::Attention>(in.choice({"attention",
                                                        "Whose kernel computes attention. `auto`: cuDNN's [where it is "
                                                        "safe](cuda.md#attention), and else Lockstep's own"},
                                                       {"auto", "cudnn", "own"}, 0))};
}

}  // namespace

std::string families_of(const std::vector<ModelKind>& kinds) {
  std::vector<std::string> names;
  for (const Family& family : all_families()) {
    if (std::ranges::count(kinds, family.kind) > 0) names.push_back(quote(family.name));
  }
  const std::string last = names.back();
  names.pop_back();
  return names.empty() ? last : fmt::format("{} or {}", fmt::join(names, ", "), last);
}

Config read_definitions(Keys& root, const Path& default_output_dir) {
  root.require("model", "an object whose `type` is the model's family");
  root.require("data", R"(for example {"type": "fake"})");
  Config config;
  config.freeze = root.section(Key("model", "[What to train](models.md)").with(Effect::kExperiment),
                               [&](Keys& in) { return read_model(in, config); });
  config.data = root.section(Key("data", "[What to train on](data.md)").with(Effect::kData),
                             [&](Keys& in) { return read_data(in, config); });
  config.train = root.section({"train", "How long to train, and in what batches"},
                              [&](Keys& in) { return read_train(in, config); });
  config.continual = root.optional_section(
      Key("continual", "Optional, for models of images: [a sequence of tasks](research.md#a-sequence-of-tasks)")
          .with(Effect::kData),
      [&](Keys& in) { return read_continual(in, config); });
  config.optimizer = root.section(
      Key("optimizer", "[The rule](configuration.md#optimizers) that changes the weights").with(Effect::kExperiment),
      [&](Keys& in) { return read_optimizer(in, config); });
  config.schedule = root.section({"schedule",
                                  "The learning rate rises in a straight line to its peak, which it reaches at the "
                                  "last warm-up step, and then follows `type`"},
                                 [&](Keys& in) { return read_schedule(in, config.optimizer); });
  config.checkpoint = root.section(
      {"checkpoint", "[When to save](checkpoints.md). The last step is always logged, evaluated and saved"},
      read_checkpoint);
  if (config.checkpoint.best && config.checkpoint.best->metric == "bleu" && !config.train.bleu) {
    refuse(R"(checkpoint.best.metric is "bleu", which is not measured; set train.bleu to true)");
  }
  config.cuda =
      root.section({"cuda", "Settings of [the CUDA backend](cuda.md). The CPU backend ignores them"}, read_cuda);
  config.output_dir =
      root.path(Key("output_dir", "The path of the [run folder](checkpoints.md), or `null` to train and write nothing",
                    "`runs/` and the config's name")
                    .with(Effect::kNone),
                default_output_dir);
  root.finish();
  // Last, so that a misspelt key is reported as that.
  if (!config.train.steps && !config.train.epochs) refuse("one of train.steps and train.epochs is required");
  return config;
}

}  // namespace lockstep
