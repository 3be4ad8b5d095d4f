#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "lockstep/core/integer.h"

/// The config as typed structs. docs/configuration.md describes every key. An empty optional or list is either "not
/// wanted" or "the data will tell"; tasks/ fills in the latter.
namespace lockstep {

using Path = std::filesystem::path;

struct ResNetConfig {
  int depth = 0;
  std::optional<int64_t> classes;
  std::optional<int64_t> channels;
  std::vector<double> pixel_mean;
  std::vector<double> pixel_deviation;
};

struct GptConfig {
  int64_t layers = 0;
  int64_t heads = 0;
  int64_t width = 0;
  int64_t feed_forward = 0;
  int64_t context = 0;
  std::optional<int64_t> vocabulary;
  double dropout = 0;
  double attention_dropout = 0;
};

using ModelConfig = std::variant<ResNetConfig, GptConfig>;

struct FakeImagesConfig {
  int64_t samples = 0;
  int64_t eval_samples = 0;
  int64_t image_size = 0;
  int64_t channels = 0;
  int64_t classes = 0;
};

struct FakeTokensConfig {
  int64_t samples = 0;
  int64_t eval_samples = 0;
  int64_t context = 0;
  int64_t vocabulary = 0;
};

struct IdxConfig {
  Path path;
};

struct TextConfig {
  std::vector<Path> train;
  std::vector<Path> eval;
  double eval_fraction = 0;
  int64_t context = 0;
};

using DataConfig = std::variant<FakeImagesConfig, FakeTokensConfig, IdxConfig, TextConfig>;

struct OptimizerConfig {
  enum class Type : std::uint8_t { kSgd, kAdam, kAdamW };
  Type type = Type::kSgd;
  double learning_rate = 0;
  double weight_decay = 0;
  double clip_norm = 0;  ///< 0: none.
  double momentum = 0;
  bool nesterov = false;
  double beta1 = 0;
  double beta2 = 0;
  double epsilon = 0;
};

struct ScheduleConfig {
  enum class Type : std::uint8_t { kConstant, kCosine, kLinear, kRsqrt, kStep };
  Type type = Type::kConstant;
  std::optional<int64_t> warmup_steps;
  std::optional<double> warmup_epochs;
  double final_learning_rate = 0;
  std::vector<double> milestones;  ///< Fractions of the run.
  double factor = 1;
};

struct TrainConfig {
  enum class Precision : std::uint8_t { kAuto, kF32, kBF16 };
  std::optional<int64_t> steps;
  std::optional<double> epochs;
  int64_t batch_size = 0;
  std::optional<int64_t> micro_batch_size;  ///< Empty: auto.
  Precision precision = Precision::kAuto;
  std::uint64_t seed = 0;
  double label_smoothing = 0;
  int64_t log_every = 0;
  int64_t eval_every = 0;  ///< 0: only after the last step.
  double timeout_seconds = 0;
  std::optional<double> time_limit_minutes;
  bool reproducible = false;
};

/// See cuda::Options. The CPU backend ignores it.
struct CudaConfig {
  bool tf32 = false;
  bool deterministic = false;
  bool autotune = false;
  bool graphs = false;
};

struct BestConfig {
  std::string metric;
  bool highest = false;
};

struct CheckpointConfig {
  int64_t every_steps = 0;   ///< 0: never.
  double every_minutes = 0;  ///< 0: never.
  int64_t keep = 0;
  int64_t keep_every_steps = 0;  ///< 0: none beyond `keep`.
  std::optional<BestConfig> best;
  bool async = false;
};

/// A value for a dotted key, such as "train.steps". The value is JSON, or else a string.
struct Setting {
  std::string key;
  std::string value;
};

/// Splits "KEY=VALUE".
Setting parse_setting(const std::string& assignment);
/// A setting that is a string even where it looks like JSON.
Setting text_setting(const std::string& key, const std::string& text);

/// A top-level key of a config file, as it is written there.
Setting section_setting(const Path& file, const std::string& key);

struct Config {
  ModelConfig model;
  DataConfig data;
  OptimizerConfig optimizer;
  ScheduleConfig schedule;
  TrainConfig train;
  CheckpointConfig checkpoint;
  CudaConfig cuda;
  std::optional<Path> output_dir;

  /// All of the above as JSON, with every default filled in and every path absolute. It is itself a valid config.
  std::string resolved;

  /// Reads a user's file and expands its paths. `source` names the text in errors, and the default run folder.
  static Config parse(const std::string& text, const Path& source, const std::vector<Setting>& settings = {});
  static Config load(const Path& file, const std::vector<Setting>& settings = {});
  /// Reads another Config's `resolved`. It takes paths as they are, so it touches no file and works on any rank.
  static Config from_resolved(const std::string& resolved, const std::vector<Setting>& settings = {});
};

struct ConfigChange {
  std::string key;
  std::string before;
  std::string after;
};

/// The keys in which two resolved configs differ.
std::vector<ConfigChange> config_changes(const Config& before, const Config& after);

}  // namespace lockstep
