#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "lockstep/core/path.h"
#include "lockstep/data/source.h"
#include "lockstep/keys/key.h"
#include "lockstep/keys/setting.h"
#include "lockstep/model/kinds.h"
#include "lockstep/optim/optimizer_config.h"
#include "lockstep/optim/schedule.h"

/// The config as typed structs. docs/reference.md describes every key.
namespace lockstep {

struct ContinualConfig {
  int64_t tasks = 0;
  bool mask_classes = false;
  std::optional<int64_t> samples_per_class;
  std::optional<int64_t> eval_samples_per_class;
};

/// The keys of `train` for an image classifier.
struct ImageTraining {
  std::optional<bool> binary_loss;  ///< Empty: auto.
  double binary_threshold = 0;
  std::optional<bool> balances_classes;  ///< Empty: auto.
  bool fits_head = false;
  bool reports_images = false;
};

struct TrainConfig {
  enum class Precision : std::uint8_t { kAuto, kF32, kBF16, kF16 };
  std::optional<int64_t> steps;
  std::optional<double> epochs;
  std::optional<int64_t> tokens;
  int64_t batch_size = 0;
  std::optional<int64_t> micro_batch_size;  ///< Empty: auto.
  Precision precision = Precision::kAuto;
  bool fp8 = false;
  std::uint64_t seed = 0;
  double label_smoothing = 0;
  double dpo_beta = 0;
  ImageTraining images;
  double average = 0;                ///< The decay of the weights' moving average; 0: none.
  std::optional<int64_t> log_every;  ///< Empty: auto.
  int64_t eval_every = 0;            ///< 0: only after the last step.
  std::optional<double> eval_every_epochs;
  std::optional<int64_t> patience;
  std::optional<int64_t> verify_every;  ///< Empty: auto. 0: never.
  double timeout_seconds = 0;
  std::optional<double> time_limit_minutes;
  bool reproducible = false;
  std::optional<bool> recompute;      ///< Empty: auto.
  std::optional<int64_t> loss_chunk;  ///< Empty: auto.
  bool bleu = false;
  std::optional<bool> shard_optimizer;  ///< Empty: auto.
  std::optional<bool> shard_weights;    ///< Empty: auto.
  std::optional<int64_t> shard_ranks;   ///< Empty: auto.
  bool bf16_state = false;              ///< Matrices have no masters, and their sums and optimizer state are in bf16.
  bool bf16_gradients = false;          ///< The ranks exchange gradients in bf16.
};

/// See cuda::Options. On the CPU only `fusions` has an effect.
struct CudaConfig {
  enum class Attention : std::uint8_t { kAuto, kCudnn, kOwn };
  bool tf32 = false;
  bool deterministic = false;
  bool autotune = false;
  bool graphs = false;
  bool self_test = false;
  Attention attention = Attention::kAuto;
  std::optional<bool> fusions;  ///< Empty: auto.
};

struct BestConfig {
  std::string metric;
  std::string set;  ///< Empty: the first evaluation set.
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

/// The settings with which a run's resolved config keeps the meaning that it had when it was saved.
std::vector<Setting> settings_implied_by_age(const Json& saved);

/// Reads one top-level key of a config file, unresolved.
Setting section_setting(const Path& file, const std::string& key);

struct Config;

/// Returns the config of the model that `model.pretrained` names. `output_dir` is the run's folder.
using DescribeModel = std::function<Config(const Path& pretrained, const std::optional<Path>& output_dir)>;

struct Config {
  /// Reads a user's config and expands its paths. `source` names it in errors, and names the default run folder. With
  /// `describe`, a pretrained model supplies the defaults of the `model` section.
  static Config parse(const std::string& text, const Path& source, const std::vector<Setting>& settings = {},
                      const DescribeModel& describe = {});
  static Config load(const Path& file, const std::vector<Setting>& settings = {}, const DescribeModel& describe = {});
  /// Reads a document without expanding its paths, so it touches no file and works on any rank.
  static Config from_json(Json document, const std::vector<Setting>& settings = {});
  /// Reads what text() has written into a checkpoint, or sent to another rank.
  static Config from_text(const std::string& text, const std::vector<Setting>& settings = {});

  /// This config with other values for some keys, which are checked like any others.
  Config with(const std::vector<Setting>& settings) const { return from_json(*resolved, settings); }
  /// Like with(), but expands the paths in settings that a user has typed. `source` names the config in errors.
  Config with_users_settings(const std::vector<Setting>& settings, const Path& source) const;
  /// The resolved value of a dotted key. Null if the config has no such key.
  Json value(const std::string& key) const;
  /// The resolved config as the text of a JSON file.
  std::string text() const { return resolved->dump(2) + "\n"; }

  const Family* family = nullptr;
  std::shared_ptr<const Model> model;
  std::optional<Path> pretrained;
  std::vector<std::string> freeze;
  const SourceType* source_type = nullptr;
  std::shared_ptr<const DataSource> data;
  std::optional<ContinualConfig> continual;
  OptimizerConfig optimizer;
  ScheduleConfig schedule;
  TrainConfig train;
  CheckpointConfig checkpoint;
  CudaConfig cuda;
  std::optional<Path> output_dir;

  /// The whole config as JSON, with every default filled in and every path absolute. It is itself a valid config.
  std::shared_ptr<const Json> resolved;
  DeclaredKeys keys;
};

/// The default run folder, for a config that has no `output_dir`.
Path usual_output_dir(const Path& config_file);

std::optional<Path> embedding_file_of(const Config& config);

struct ConfigChange {
  std::string key;
  std::string before;  ///< Formatted for a message.
  std::string after;
  Key declaration;
};

/// The keys in which two resolved configs differ.
std::vector<ConfigChange> config_changes(const Config& before, const Config& after);

}  // namespace lockstep
