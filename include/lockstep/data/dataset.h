#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "lockstep/config/config.h"
#include "lockstep/core/error.h"
#include "lockstep/core/random.h"
#include "lockstep/core/tensor_type.h"
#include "lockstep/data/decoding_memory.h"
#include "lockstep/formats/checksum.h"
#include "lockstep/text/tokenizer.h"

namespace lockstep {

/// The label of a row or token that is padding.
constexpr std::int32_t kNoLabel = -1;

/// The random numbers of one position in the stream of samples. They do not depend on the rank or the thread.
struct Chance {
  RandomStream random;
  int64_t position = 0;

  RandomBits draw(std::uint64_t index) const { return random.draw(position, index); }
};

/// A sample whose bytes could be read but make no sense. That is so on every rank, and training can go on without it.
class DamagedSample : public Error {
 public:
  explicit DamagedSample(const std::string& message) : Error(ExitStatus::kRefused, message) {}
};

/// Samples that can be read in any order, from any thread.
class Dataset {
 public:
  virtual ~Dataset() = default;
  virtual int64_t size() const = 0;
  /// Where samples differ in length: the tokens that one needs.
  virtual int64_t length(int64_t /*index*/) const { return 0; }

  /// Where a sample has one label, and it is known without reading the sample.
  virtual std::int32_t label(int64_t /*index*/) const { return kNoLabel; }

  /// Fills one sample's input and labels.
  virtual void read(int64_t index, std::span<std::byte> input, std::span<std::int32_t> labels) const = 0;
  /// The same for training.
  virtual void read_augmented(int64_t index, const Chance& /*chance*/, std::span<std::byte> input,
                              std::span<std::int32_t> labels) const {
    read(index, input, labels);
  }
};

/// One sample, without the batch's axis.
struct SampleLayout {
  TensorType input;  ///< Such as u8[H, W, C] or i32[T].
  Shape labels;      ///< [] or [T].
  /// Where samples differ in length: the values below T, rising, to which a batch of short ones may be padded instead.
  /// These and T are the buckets.
  std::vector<int64_t> shorter_lengths;

  std::size_t buckets() const { return shorter_lengths.size() + 1; }
  std::size_t bucket_for(int64_t length) const;
  SampleLayout of_bucket(std::size_t bucket) const;
};

/// For tokens and their labels, up to this many of each.
SampleLayout bucketed_layout(int64_t longest);

/// A sentence to translate, and what a person made of it.
struct Reference {
  std::vector<Token> source;
  std::string translation;
};

/// What `data` in a config stands for.
struct Data {
  std::shared_ptr<const Dataset> train;
  std::shared_ptr<const Dataset> eval;  ///< May be null.
  SampleLayout layout;
  std::optional<SampleLayout> other_eval_layout;  ///< Where evaluation has its own. Neither has buckets then.
  int64_t classes = 0;                            ///< All labels and tokens are below it.
  int64_t added_tokens = 0;              ///< So many of the last classes are tokens that were added to the tokenizer.
  int64_t highest_token = 0;             ///< That occurs, where tokens were added.
  std::vector<std::string> class_names;  ///< Empty if the data has none.
  std::vector<double> pixel_mean;        ///< By channel, on a scale from 0 to 1.
  std::vector<double> pixel_deviation;
  std::vector<Setting> completions;   ///< The keys that the config left for the source to decide.
  double tokens_per_sample = 0;       ///< The mean of those that training predicts; 0 unless the samples are text.
  Token start_token = 0;              ///< Of every translation.
  std::vector<Reference> references;  ///< Of the evaluation samples, if they are translations.
  int64_t dropped_samples = 0;        ///< Blank or too long.
  int64_t memory_bytes = 0;
  int64_t eval_text_bytes = 0;  ///< Of the text that the evaluation predicts, where that is known.
  Digest digest;                ///< Of what was read from files, however they were compressed; or of their index.
  /// What has a say in the automatic split besides the fraction, if anything: "keeps 2 copies with their originals".
  std::string split;
  std::string leak;  ///< For a warning in training, if some of what is evaluated is also trained on.

  bool reads_files = false;                         ///< As it goes, so that reading a sample can fail.
  std::optional<int64_t> workers;                   ///< The threads that read it, if the config says.
  std::optional<int64_t> max_damaged;               ///< Empty where no sample can turn out to be damaged.
  std::vector<std::string> damaged;                 ///< Those that indexing has already found and left out.
  std::shared_ptr<DecodingMemory> decoding_memory;  ///< Null unless the samples are photos.

  /// Of the host's memory, while training and evaluation each read with so many threads.
  int64_t decoding_bytes(int64_t threads) const {
    return decoding_memory ? decoding_memory->bound((eval ? 2 : 1) * threads) : 0;
  }

  const SampleLayout& eval_layout() const { return other_eval_layout ? *other_eval_layout : layout; }
};

/// What one rank finds out about the data, and sends to the others.
struct DataIndex {
  std::string train;  ///< Where the samples lie, for sources that have to be searched.
  std::string eval;
  std::optional<TokenizerFiles> tokenizer;
  int64_t evaluated_copies = 0;  ///< The evaluation's images that training has too. Only that rank knows.
};

/// All but the tokenizer.
DataIndex index_data(const DataConfig& stated);

/// Refuses missing or damaged files by key and name, and files that need more than `memory_limit`.
Data load_data(const DataConfig& config, int64_t memory_limit, DataIndex index, int threads = 1);

/// For one process, and data that needs no tokenizer from elsewhere.
inline Data load_data(const DataConfig& config, int64_t memory_limit) {
  return load_data(config, memory_limit, index_data(config));
}

/// On both sides of the training pairs. The same text gives the same tokenizer.
TokenizerFiles train_tokenizer(const ParallelTextConfig& stated);

/// Image files as evaluation samples with no labels. One that cannot be read counts as
/// damaged. Nothing in `preprocessing` is left unstated.
Data load_listed_images(std::vector<Path> files, const Preprocessing& preprocessing);
/// Likewise for lines of text, which are padded at their ends.
Data load_listed_tokens(std::vector<std::vector<Token>> samples);

/// Whether a name is that of a kind of image, which we may or may not read.
bool is_image_name(std::string_view name);

}  // namespace lockstep
