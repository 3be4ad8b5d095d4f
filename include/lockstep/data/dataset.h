#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "lockstep/core/error.h"
#include "lockstep/core/path.h"
#include "lockstep/core/random.h"
#include "lockstep/data/decoding_memory.h"
#include "lockstep/data/order.h"
#include "lockstep/data/sample.h"
#include "lockstep/formats/checksum.h"
#include "lockstep/keys/setting.h"
#include "lockstep/model/preprocessing.h"
#include "lockstep/text/tokenizer.h"

namespace lockstep {

class TextModel;

/// The random numbers of one position in the stream of samples. They do not depend on the rank or the thread.
struct SampleRng {
  RandomStream random;
  int64_t position = 0;

  RandomBits draw(std::uint64_t index) const { return random.draw(position, index); }
};

/// Maps a random word to an integer from 0 to `most`.
inline int64_t uniform_to(int64_t most, std::uint32_t word) { return word * (most + 1) >> 32U; }

/// Thrown for a sample that was read but cannot be decoded. Any rank would fail on it, so training can skip it.
class DamagedSample : public Error {
 public:
  explicit DamagedSample(const std::string& message) : Error(ExitStatus::kRefused, message) {}
};

/// Samples that can be read in any order, from any thread.
class Dataset {
 public:
  virtual ~Dataset() = default;
  virtual int64_t size() const = 0;
  /// The sample at a position of the endless stream that training reads. By default it goes through shuffled epochs.
  virtual int64_t sample_at_position(int64_t position, std::uint64_t seed) const {
    return sample_at(position, size(), seed);
  }
  /// The tokens that a sample needs, in a data set whose samples differ in length.
  virtual int64_t length(int64_t /*index*/) const { return 0; }

  /// A sample's class, in a data set that knows it without reading the sample.
  virtual std::int32_t label(int64_t /*index*/) const { return kNoLabel; }
  /// All of a sample's classes. Where a sample may have several, label() is the first.
  virtual std::vector<std::int32_t> labels(int64_t index) const { return {label(index)}; }
  /// Where a user finds the sample.
  virtual std::string name(int64_t index) const { return fmt::format("sample {}", index); }

  /// Fills one sample for evaluation.
  virtual void read(int64_t index, const Sample& sample) const = 0;
  /// Fills a sample for training, with any random augmentation.
  virtual void read_augmented(int64_t index, const SampleRng& /*rng*/, const Sample& sample) const {
    read(index, sample);
  }
};

/// The samples of `whole` that are listed. `whole` must outlive the result.
std::unique_ptr<const Dataset> subset_of(const Dataset& whole, std::vector<int64_t> samples);

/// A source sentence and its human reference translation.
struct Reference {
  std::vector<Token> source;
  std::string translation;
};

/// A multiple-choice question. Each of its choices is one sample of an evaluation set.
struct ScoredQuestion {
  struct Choice {
    int64_t sample = 0;
    int64_t tokens = 0;  ///< The tokens that the sample's loss is over.
  };

  std::vector<Choice> choices;
  std::size_t answer = 0;
};

/// Samples that are evaluated together, and give one record.
struct EvaluationSet {
  std::string name;  ///< Empty unless data.eval names its sets.
  std::shared_ptr<const Dataset> samples;
  int64_t text_bytes = 0;                 ///< The length of the text that the set predicts, or 0 if it is unknown.
  std::vector<Reference> references;      ///< For BLEU, if the samples are translations.
  std::vector<ScoredQuestion> questions;  ///< If the samples are the choices of questions.
};

/// One unnamed set, or no set if `samples` is null.
std::vector<EvaluationSet> only_set(std::shared_ptr<const Dataset> samples);

/// An entry of data.train that has a weight.
struct MixPart {
  std::string name;
  double weight = 0;
  std::shared_ptr<const Dataset> samples;
};

/// What loading an image data set has found out about it.
struct ImageFacts {
  std::vector<std::string> class_names;  ///< Empty if the data has none.
  bool classes_are_folders = false;      ///< A label is then a folder's index in a list, and is not stored in the data.
  std::vector<double> pixel_mean;        ///< By channel, on a scale from 0 to 1.
  std::vector<double> pixel_deviation;
  bool is_multi_label = false;
  bool erases_with_noise = false;
};

/// What loading a text data set has found out about it.
struct TextFacts {
  double tokens_per_sample = 0;  ///< The mean number of tokens that training predicts; 0 unless the data is text.
  int64_t added_tokens = 0;      ///< How many of the highest ids are tokens that were added to the tokenizer.
  int64_t highest_token = 0;     ///< The highest id in the data, if tokens were added.
  Token start_token = 0;         ///< The token with which every translation starts.
  std::vector<std::string> class_names;  ///< Of labeled texts. Empty if their labels are numbers.
  int64_t vocabulary = 0;                ///< Of labeled texts, for which Data::classes counts the labels.
  std::optional<Token> end_of_turn;      ///< The token that ends an answer in a conversation.
  bool has_new_tokens = false;           ///< The chat template has tokens that the pretrained model has never seen.
  std::vector<Token> example_tokens;     ///< The tokens of the conversation below, and whether each is trained.
  std::vector<bool> example_mask;
  std::string example;  ///< One conversation, with its trained tokens marked.
};

/// Named counts that, together with data.eval_fraction, determine the automatic training/evaluation split. They are
/// saved in checkpoints.
using SplitRules = std::map<std::string, int64_t>;

/// How the automatic split differs from an earlier one, such as "now keeps 2 images with an identical one".
std::string describe_split_change(const SplitRules& before, const SplitRules& now);

/// The data sets that a config's `data` section describes, and what is known about them.
struct Data {
  /// The host's memory for decoding photos, while training and evaluation each read with this many threads.
  int64_t decoding_bytes(int64_t threads) const {
    return decoding_memory ? decoding_memory->bound((eval_sets.empty() ? 1 : 2) * threads) : 0;
  }
  /// The samples in all evaluation sets.
  int64_t eval_samples() const;
  const SampleLayout& eval_layout() const { return other_eval_layout ? *other_eval_layout : layout; }

  std::shared_ptr<const Dataset> train;
  std::vector<MixPart> mix;  ///< The parts of `train`, if the config gives them weights.
  std::vector<EvaluationSet> eval_sets;
  bool skips_training = false;  ///< The training files were not read, and `train` only stands in for them.
  SampleLayout layout;
  /// Set if evaluation has its own layout.
  std::optional<SampleLayout> other_eval_layout;
  int64_t classes = 0;  ///< All labels and tokens are below this number.
  ImageFacts images;
  TextFacts text;
  std::vector<Setting> completions;  ///< Values, found in the data, for keys that the config left unset.
  int64_t dropped_samples = 0;       ///< The number of samples dropped as blank or too long.
  int64_t memory_bytes = 0;
  Digest digest;  ///< The checksum of the files' uncompressed contents, or of their index.
  SplitRules split;
  std::string leak;  ///< A warning that some evaluated samples are also trained on, or empty.

  bool reads_files = false;            ///< Samples are read during the run, so reading one can fail.
  std::optional<int64_t> workers;      ///< The number of loader threads, if the config sets it.
  std::optional<int64_t> max_damaged;  ///< The most damaged samples allowed. Empty if no sample can be damaged.
  std::vector<std::string> damaged;    ///< The damaged samples that indexing has found and left out.
  std::shared_ptr<DecodingMemory> decoding_memory;  ///< Null unless the samples are photos.
};

/// Loads image files as unlabelled evaluation samples. An unreadable file counts as damaged. Every field of
/// `preprocessing` must be set.
Data load_listed_images(std::vector<Path> files, const Preprocessing& preprocessing);
/// Lines of text as evaluation samples, which are padded at their ends.
Data load_listed_tokens(std::vector<std::vector<Token>> samples, const TextModel& model);

/// The image files that a path or a pattern names. A folder gives those at any depth, sorted by name.
std::vector<std::string> find_images(const std::string& path);

/// Whether a file name has an image extension, even of a format that we cannot decode.
bool is_image_name(std::string_view name);

}  // namespace lockstep
