#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "lockstep/core/path.h"
#include "lockstep/keys/key.h"
#include "lockstep/keys/setting.h"
#include "lockstep/model/kinds.h"

/// The config as typed structs. docs/reference.md describes every key. An empty optional or list is either "not
/// wanted" or "the data will tell"; tasks/ fills in the latter.
namespace lockstep {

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
  enum class Rule : std::uint8_t { kSuccessor, kRepeat, kReverse } rule = Rule::kSuccessor;
};

struct Augmentation {
  bool resized_crop = false;
  bool pad_crop = false;
  bool flip = false;
  double min_crop_area = 0;
  int64_t padding = 0;
};

/// What a source of images makes of each.
struct ImagePipeline {
  Preprocessing preprocessing;
  Augmentation augmentation;
};

struct IdxConfig {
  Path path;
  ImagePipeline pipeline;
};

struct CifarConfig {
  Path path;
  ImagePipeline pipeline;
};

/// Encoded images, which are read as they are needed.
struct ImageFilesConfig {
  enum class Format : std::uint8_t { kFolder, kTar, kTfRecord };
  Format format = Format::kFolder;
  std::vector<Path> train;
  std::vector<Path> eval;
  double eval_fraction = 0;
  ImagePipeline pipeline;
  std::vector<std::string> class_names;  ///< The model's.
  std::optional<int64_t> classes;        ///< Likewise.
  std::optional<int64_t> first_label;
  std::optional<int64_t> workers;
  std::optional<int64_t> max_damaged;
  std::optional<Path> index_cache;
  bool keeps_small_sizes = false;  ///< With no size stated, small images are not enlarged.
};

/// With neither, it is the pretrained model's, if there is one.
struct TokenizerChoice {
  bool bytes = false;
  std::optional<Path> path;
};

/// Files that make one stream of tokens, which is cut into samples.
struct TokenStreamConfig {
  std::vector<std::vector<Path>> train;  ///< By source.
  std::vector<Path> eval;
  double eval_fraction = 0;
  int64_t context = 0;
  TokenizerChoice tokenizer;
};

struct TextConfig : TokenStreamConfig {
  std::string field = "text";  ///< Of a record.
};

struct TokenFilesConfig : TokenStreamConfig {
  std::optional<int64_t> vocabulary;
  std::optional<int64_t> model_vocabulary;
  bool pretrained = false;
};

/// With no targets, each line of a source file has both sides.
struct PairFiles {
  std::vector<Path> sources;
  std::vector<Path> targets;
};

struct ParallelTextConfig {
  PairFiles train;
  PairFiles eval;
  double eval_fraction = 0;
  int64_t context = 0;
  TokenizerChoice tokenizer;
  int64_t vocabulary = 0;               ///< The most pieces of a tokenizer that has to be trained.
  std::string source_field = "source";  ///< Of a record.
  std::string target_field = "target";
};

struct SearchGraphsConfig {
  int64_t samples = 0;
  int64_t eval_samples = 0;
  int64_t min_nodes = 0;
  int64_t max_nodes = 0;
  int64_t eval_nodes = 0;
  int64_t levels = 0;  ///< That have hints in training.
};

using DataConfig = std::variant<FakeImagesConfig, FakeTokensConfig, IdxConfig, CifarConfig, ImageFilesConfig,
                                TextConfig, TokenFilesConfig, ParallelTextConfig, SearchGraphsConfig>;

/// A config lists the files that its patterns match, unless they are very many. This lists those too.
DataConfig with_patterns_expanded(DataConfig data);

/// Null for other data.
const TokenStreamConfig* token_stream_of(const DataConfig& data);
const TokenizerChoice* tokenizer_choice_of(const DataConfig& data);

struct ContinualConfig {
  int64_t tasks = 0;
  bool mask_classes = false;
  std::optional<int64_t> samples_per_class;
  std::optional<int64_t> eval_samples_per_class;
};

struct OptimizerConfig {
  enum class Type : std::uint8_t { kSgd, kAdam, kAdamW, kAdafactor };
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
  enum class Type : std::uint8_t { kConstant, kCosine, kLinear, kRsqrt, kStep, kWarmupStableDecay };
  Type type = Type::kConstant;
  std::optional<int64_t> warmup_steps;
  std::optional<double> warmup_epochs;
  double final_learning_rate = 0;
  std::vector<double> milestones;  ///< Fractions of the run.
  double factor = 1;
  double decay_fraction = 0;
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
  std::optional<bool> recompute;      ///< Empty: auto.
  std::optional<int64_t> loss_chunk;  ///< Empty: auto.
  bool bleu = false;
  bool shard_optimizer = false;
  bool bf16_gradients = false;  ///< On the wire.
};

/// See cuda::Options. The CPU backend ignores it.
struct CudaConfig {
  enum class Attention : std::uint8_t { kAuto, kCudnn, kOwn };
  bool tf32 = false;
  bool deterministic = false;
  bool autotune = false;
  bool graphs = false;
  bool self_test = false;
  Attention attention = Attention::kAuto;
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

/// A top-level key of a config file, as it is written there.
Setting section_setting(const Path& file, const std::string& key);

/// Gives a config, as JSON, of the model that `model.pretrained` names. It is also told the run's folder.
using DescribeModel = std::function<std::string(const Path& pretrained, const std::optional<Path>& output_dir)>;

struct Config {
  const Family* family = nullptr;
  std::shared_ptr<const Model> model;
  std::optional<Path> pretrained;
  std::vector<std::string> freeze;
  DataConfig data;
  std::optional<ContinualConfig> continual;
  OptimizerConfig optimizer;
  ScheduleConfig schedule;
  TrainConfig train;
  CheckpointConfig checkpoint;
  CudaConfig cuda;
  std::optional<Path> output_dir;

  /// All of the above as JSON, with every default filled in and every path absolute. It is itself a valid config.
  std::string resolved;
  DeclaredKeys keys;

  /// Reads a user's file and expands its paths. `source` names the text in errors, and the default run folder.
  /// With `describe`, a pretrained model supplies the defaults of the `model` section.
  static Config parse(const std::string& text, const Path& source, const std::vector<Setting>& settings = {},
                      const DescribeModel& describe = {});
  static Config load(const Path& file, const std::vector<Setting>& settings = {}, const DescribeModel& describe = {});
  /// Reads another Config's `resolved`. It takes paths as they are, so it touches no file and works on any rank.
  static Config from_resolved(const std::string& resolved, const std::vector<Setting>& settings = {});
};

/// The run folder of a config that names none.
Path usual_output_dir(const Path& config_file);

std::optional<Path> embedding_file_of(const Config& config);

struct ConfigChange {
  std::string key;
  std::string before;
  std::string after;
  Effect effect = Effect::kCourse;
  bool is_free_after_training = false;
};

/// The keys in which two resolved configs differ.
std::vector<ConfigChange> config_changes(const Config& before, const Config& after);

}  // namespace lockstep
