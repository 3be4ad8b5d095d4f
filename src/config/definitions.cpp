#include "config/definitions.h"

#include <algorithm>

#include "lockstep/core/error.h"

namespace lockstep {
namespace {

constexpr int64_t kMaxSteps = 1'000'000'000;

TrainConfig read_train(Section& in, const Config& config) {
  TrainConfig train;
  train.steps = in.optional_integer("steps", {.max = kMaxSteps});
  train.epochs = in.optional_real("epochs", kPositive);
  in.refuse_both("steps", "epochs");
  const auto* text = std::get_if<LanguageModelConfig>(&config.model);
  train.batch_size = in.integer(
      "batch_size", text != nullptr ? (text->translates() ? 64 : 16)
                                    : (config.pretrained || classifier_of(config.model) == nullptr ? 32 : 128));
  train.micro_batch_size = in.integer_or_auto("micro_batch_size");
  train.recompute = in.flag_or_auto("recompute");
  if (text != nullptr) train.loss_chunk = in.integer_or_auto("loss_chunk");
  train.bleu = in.flag("bleu", false);
  if (train.bleu && !std::holds_alternative<ParallelTextConfig>(config.data)) {
    refuse(R"({} scores translations, so data.type must be "parallel_text")", in.name("bleu"));
  }
  train.precision = static_cast<TrainConfig::Precision>(in.choice("precision", {"auto", "f32", "bf16"}, 0));
  train.seed = in.integer("seed", 0, {.min = 0, .max = std::numeric_limits<int64_t>::max()});
  train.label_smoothing = in.real("label_smoothing", 0, kFraction);
  if (train.label_smoothing > 0 && std::holds_alternative<GraphTransformerConfig>(config.model)) {
    refuse("{} would reward parents that are not neighbours; leave it out", in.name("label_smoothing"));
  }
  train.log_every = in.integer("log_every", 10);
  in.null_is_zero("eval_every");
  train.eval_every = in.integer("eval_every", 1000, {.min = 0});
  train.timeout_seconds = in.real("timeout_seconds", 300, {.max = 1e7, .above_min = true});
  train.time_limit_minutes = in.optional_real("time_limit_minutes", kPositive);
  train.reproducible = in.flag("reproducible", false);
  if (const auto* resnet = std::get_if<ResNetConfig>(&config.model);
      train.reproducible && resnet != nullptr && resnet->batch_norm == ResNetConfig::BatchNorm::kSynchronized) {
    refuse(
        R"(model.batch_norm "synchronized" makes its group depend on the ranks, and so cannot combine with {}; set it to "local")",
        in.name("reproducible"));
  }
  if (train.reproducible && !train.micro_batch_size) {
    refuse("{} needs a number for {}, since \"auto\" depends on the ranks", in.name("reproducible"),
           in.name("micro_batch_size"));
  }
  train.shard_optimizer = in.flag("shard_optimizer", false);
  train.bf16_gradients = in.choice("gradient_precision", {"f32", "bf16"}, 0) == 1;
  if (train.reproducible && train.bf16_gradients) {
    refuse(R"({} "bf16" rounds each rank's sum, and so cannot combine with {}; turn one off)",
           in.name("gradient_precision"), in.name("reproducible"));
  }
  return train;
}

ContinualConfig read_continual(Section& in, const Config& config) {
  if (classifier_of(config.model) == nullptr)
    refuse(R"(continual splits images by class, so model.type must be "resnet" or "vit")");
  in.require("tasks", "the number of tasks into which to split the classes");
  const ContinualConfig continual{in.integer("tasks", 0, {.max = 1000}), in.flag("mask_classes", true),
                                  in.optional_integer("samples_per_class"),
                                  in.optional_integer("eval_samples_per_class")};
  if (continual.mask_classes && config.train.label_smoothing > 0) {
    refuse("train.label_smoothing would reward the classes that {} hides; turn one off", in.name("mask_classes"));
  }
  return continual;
}

OptimizerConfig read_optimizer(Section& in, const Config& config) {
  using Type = OptimizerConfig::Type;
  const auto* text = std::get_if<LanguageModelConfig>(&config.model);
  const bool transformer = !std::holds_alternative<ResNetConfig>(config.model);
  const double gentler = config.pretrained && !has_prompts(config.model) ? 10 : 1;
  OptimizerConfig optimizer;
  optimizer.type = static_cast<Type>(in.choice("type", {"sgd", "adam", "adamw", "adafactor"},
                                               static_cast<int>(transformer ? Type::kAdamW : Type::kSgd)));

  if (optimizer.type == Type::kSgd) {
    const auto batch = static_cast<double>(std::min<int64_t>(config.train.batch_size, 128));
    optimizer.learning_rate = in.real("learning_rate", batch / (1280 * gentler));
    optimizer.weight_decay = in.real("weight_decay", 5e-4);
    optimizer.momentum = in.real("momentum", 0.9, kFraction);
    optimizer.nesterov = in.flag("nesterov", false);
    if (optimizer.nesterov && optimizer.momentum == 0) {
      refuse("{} needs {} above 0", in.name("nesterov"), in.name("momentum"));
    }
  } else if (optimizer.type == Type::kAdafactor) {
    if (config.train.shard_optimizer) {
      refuse(
          R"(train.shard_optimizer cannot combine with {} "adafactor", which needs whole tensors and has little state to shard; turn it off)",
          in.name("type"));
    }
    optimizer.learning_rate = in.real("learning_rate", 0.03 / gentler);  // A share of each tensor's own size.
    optimizer.weight_decay = in.real("weight_decay", 0);
  } else {
    // Wider Transformers need lower rates.
    const double rate = text != nullptr ? std::min(3e-3, 0.384 / static_cast<double>(text->width)) : 1e-3;
    optimizer.learning_rate = in.real("learning_rate", rate / gentler);
    optimizer.weight_decay = in.real("weight_decay", optimizer.type == Type::kAdamW ? 0.1 : 0);
    const std::vector<double> betas = in.reals("betas", {0.9, text != nullptr ? 0.95 : 0.999}, kFraction);
    if (betas.size() != 2) {
      refuse("{} must be two numbers, such as [0.9, 0.95], got {}", in.name("betas"), betas.size());
    }
    optimizer.beta1 = betas[0];
    optimizer.beta2 = betas[1];
    optimizer.epsilon = in.real("epsilon", 1e-8, {.min = 1e-30, .max = 1});
  }
  in.null_is_zero("clip_norm");
  optimizer.clip_norm = in.real("clip_norm", transformer ? 1 : 0);
  return optimizer;
}

ScheduleConfig read_schedule(Section& in, const OptimizerConfig& optimizer) {
  using Type = ScheduleConfig::Type;
  ScheduleConfig schedule;
  schedule.type =
      static_cast<Type>(in.choice("type", {"constant", "cosine", "linear", "rsqrt", "step", "warmup_stable_decay"},
                                  static_cast<int>(Type::kCosine)));
  schedule.warmup_steps = in.optional_integer("warmup_steps", {.min = 0, .max = kMaxSteps});
  schedule.warmup_epochs = in.optional_real("warmup_epochs");
  in.refuse_both("warmup_steps", "warmup_epochs");
  schedule.final_learning_rate = in.real("final_learning_rate", 0);
  if (schedule.final_learning_rate > optimizer.learning_rate) {
    refuse("{} ({}) must not be above optimizer.learning_rate ({})", in.name("final_learning_rate"),
           schedule.final_learning_rate, optimizer.learning_rate);
  }
  if (schedule.type == Type::kStep) {
    schedule.milestones = in.reals("milestones", {0.5, 0.75}, {.max = 1, .above_min = true, .below_max = true});
    schedule.factor = in.real("factor", 0.1, {.max = 1, .above_min = true});
  }
  if (schedule.type == Type::kWarmupStableDecay) {
    schedule.decay_fraction = in.real("decay_fraction", 0.2, {.max = 1, .above_min = true});
  }
  return schedule;
}

BestConfig read_best(Section& in) {
  const std::vector<std::string> metrics{"loss", "accuracy", "bleu"};
  const std::string& metric = metrics[in.choice("metric", metrics, 0)];
  return {metric, in.choice("mode", {"min", "max"}, metric == "loss" ? 0 : 1) == 1};
}

CheckpointConfig read_checkpoint(Section& in) {
  in.null_is_zero("every_steps");
  in.null_is_zero("every_minutes");
  in.null_is_zero("keep_every_steps");
  return {.every_steps = in.integer("every_steps", 0, {.min = 0}),
          .every_minutes = in.real("every_minutes", 10),
          .keep = in.integer("keep", 3),
          .keep_every_steps = in.integer("keep_every_steps", 0, {.min = 0}),
          .best = in.optional_section("best", read_best),
          .async = in.flag("async", false)};
}

CudaConfig read_cuda(Section& in) {
  return {.tf32 = in.flag("tf32", false),
          .deterministic = in.flag("deterministic", true),
          .autotune = in.flag("autotune", true),
          .graphs = in.flag("graphs", true),
          .self_test = in.flag("self_test", true),
          .attention = static_cast<CudaConfig::Attention>(in.choice("attention", {"auto", "cudnn", "own"}, 0))};
}

}  // namespace

Config read_definitions(Section& root, const Path& default_output_dir) {
  root.require("model", R"(for example {"type": "resnet", "depth": 20})");
  root.require("data", R"(for example {"type": "fake"})");
  Config config;
  config.model = root.section("model", [&](Section& in) {
    ModelConfig model = read_model(in);
    config.pretrained = in.path("pretrained");
    config.freeze = in.texts(
        "freeze", has_prompts(model) ? std::vector<std::string>{"*", "!prompts", "!head"} : std::vector<std::string>{});
    return model;
  });
  config.data =
      root.section("data", [&](Section& in) { return read_data(in, config.model, config.pretrained.has_value()); });
  config.train = root.section("train", [&](Section& in) { return read_train(in, config); });
  config.continual = root.optional_section("continual", [&](Section& in) { return read_continual(in, config); });
  config.optimizer = root.section("optimizer", [&](Section& in) { return read_optimizer(in, config); });
  config.schedule = root.section("schedule", [&](Section& in) { return read_schedule(in, config.optimizer); });
  config.checkpoint = root.section("checkpoint", read_checkpoint);
  if (config.checkpoint.best && config.checkpoint.best->metric == "bleu" && !config.train.bleu) {
    refuse(R"(checkpoint.best.metric is "bleu", which is not measured; set train.bleu to true)");
  }
  config.cuda = root.section("cuda", read_cuda);
  config.output_dir = root.path("output_dir", default_output_dir);
  root.finish();
  // Last, so that a misspelt key is reported as that.
  if (!config.train.steps && !config.train.epochs) refuse("one of train.steps and train.epochs is required");
  return config;
}

}  // namespace lockstep
