#pragma once

#include <algorithm>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "lockstep/core/integer.h"

/// The config as typed structs. docs/reference.md describes every key. An empty optional or list is either "not
/// wanted" or "the data will tell"; tasks/ fills in the latter.
namespace lockstep {

using Path = std::filesystem::path;

/// How an image of any size becomes a model's input.
struct Preprocessing {
  enum class Resize : std::uint8_t {
    kCrop,      ///< Keeps the shape, and takes the centre. An odd margin is smaller at the top or left.
    kTimmCrop,  ///< The same, but half of an odd margin is rounded to even, as timm and torchvision do.
    kStretch,
    kAuto,  ///< A crop to a square, and else a stretch: transformers' processors can do no other crop.
  };
  std::vector<int64_t> size;  ///< Height and width.
  std::optional<int64_t> channels;
  Resize resize = Resize::kCrop;
  std::optional<double> crop_fraction;  ///< Of the resized image's sides.
  bool bicubic = false;
  std::optional<int64_t> white_level;  ///< Of 16-bit images.

  bool stretches() const { return resize == Resize::kStretch || (resize == Resize::kAuto && size[0] != size[1]); }

  /// How long a side is before it is cropped. A fraction that came from a division gives its denominator back.
  int64_t before_crop(int64_t side) const {
    return std::max<int64_t>(1, static_cast<int64_t>(static_cast<double>(side) / crop_fraction.value_or(1) + 1e-9));
  }
};

/// What all models of images have.
struct ClassifierConfig {
  std::optional<int64_t> classes;
  std::vector<std::string> class_names;
  Preprocessing preprocessing;
  std::vector<double> pixel_mean;
  std::vector<double> pixel_deviation;

  /// A class that has no name goes by its number.
  std::string name_of(int64_t label) const {
    return label < std::ssize(class_names) ? class_names[label] : std::to_string(label);
  }
};

struct ResNetConfig {
  enum class BatchNorm : std::uint8_t { kAuto, kLocal, kSynchronized, kFrozen };
  int depth = 0;
  BatchNorm batch_norm = BatchNorm::kAuto;
  ClassifierConfig classifier;

  /// Whether it has three stages and no pooling in its stem, as those for CIFAR do.
  bool is_for_small_images() const { return depth != 18 && depth != 34 && depth != 50 && depth != 101 && depth != 152; }
};

struct PromptsConfig {
  int64_t pool = 0;
  int64_t length = 0;  ///< The tokens of a prompt.
  int64_t chosen = 0;
  double pull = 0;  ///< The weight of the keys' cosines in the loss.
};

struct VitConfig {
  int64_t layers = 0;
  int64_t heads = 0;
  int64_t width = 0;
  int64_t feed_forward = 0;
  int64_t patch = 0;
  double dropout = 0;
  double attention_dropout = 0;
  double norm_epsilon = 0;
  ClassifierConfig classifier;
  std::optional<PromptsConfig> prompts;
};

struct GraphTransformerConfig {
  int64_t heads = 0;
  int64_t width = 0;
  int64_t feed_forward = 0;
  int64_t steps = 0;  ///< In evaluation.
};

/// How Llama 3.1 stretches its rotary positions. A pair that turns fewer than `low_turns` times within the original
/// context is slowed by `factor`, one that turns more than `high_turns` times is not, and the rest lie between.
struct RopeScaling {
  double factor = 1;
  double low_turns = 0;
  double high_turns = 0;
  int64_t original_context = 0;
};

/// Each chunk of a layer has nodes of its own, and planning takes longer than their number grows.
constexpr int64_t kMostChunks = 1024;

/// The choices within the blocks of a Reformer or an encoder-decoder.
struct BlocksConfig {
  enum class Attention : std::uint8_t { kFull, kLocal, kHashed };

  std::vector<Attention> attention;  ///< Repeated over the layers.
  int64_t head_width = 0;
  int64_t local_chunk = 0;
  int64_t hashed_chunk = 0;
  int64_t buckets = 0;
  int64_t rounds = 0;
  int64_t feed_forward_chunk = 0;  ///< 0: none.
  bool reversible = false;
};

/// Any model of text.
struct LanguageModelConfig {
  enum class Family : std::uint8_t { kGpt, kLlama, kReformer, kSeq2Seq };
  Family family = Family::kGpt;
  int64_t layers = 0;
  int64_t heads = 0;
  int64_t kv_heads = 0;
  int64_t width = 0;
  int64_t feed_forward = 0;
  int64_t context = 0;      ///< The length of a sample.
  int64_t max_context = 0;  ///< The most tokens that the model takes at once.
  std::optional<int64_t> vocabulary;
  double dropout = 0;
  double attention_dropout = 0;
  double norm_epsilon = 0;
  bool tie_embeddings = true;
  std::optional<Path> embedding_file;
  double rope_base = 0;
  std::optional<RopeScaling> rope_scaling;
  BlocksConfig blocks;
  std::vector<int64_t> axial_shape;
  int64_t axial_row_width = 0;

  bool is_llama() const { return family == Family::kLlama; }
  bool translates() const { return family == Family::kSeq2Seq; }
};

using ModelConfig = std::variant<ResNetConfig, LanguageModelConfig, VitConfig, GraphTransformerConfig>;

/// Null unless it is a model of images.
const ClassifierConfig* classifier_of(const ModelConfig& model);
bool has_prompts(const ModelConfig& model);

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

/// A value for a dotted key, such as "train.steps". The value is JSON, or else a string.
struct Setting {
  std::string key;
  std::string value;
};

/// Splits "KEY=VALUE".
Setting parse_setting(const std::string& assignment);
/// A setting that is a string even where it looks like JSON.
Setting text_setting(const std::string& key, const std::string& text);
Setting texts_setting(const std::string& key, const std::vector<std::string>& texts);

/// A top-level key of a config file, as it is written there.
Setting section_setting(const Path& file, const std::string& key);

/// Gives a config, as JSON, of the model that `model.pretrained` names. It is also told the run's folder.
using DescribeModel = std::function<std::string(const Path& pretrained, const std::optional<Path>& output_dir)>;

struct Config {
  ModelConfig model;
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
};

/// The keys in which two resolved configs differ.
std::vector<ConfigChange> config_changes(const Config& before, const Config& after);

}  // namespace lockstep
