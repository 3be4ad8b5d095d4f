#pragma once

#include <algorithm>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "lockstep/data/dataset.h"
#include "lockstep/model/kinds.h"

namespace lockstep {

class Keys;

/// What rank 0 finds out about the data, and sends to the other ranks.
struct DataIndex {
  bool skips_training = false;
  std::string train;  ///< The serialized locations of the samples, for a source that has to search for them.
  std::string eval;
  std::optional<TokenizerFiles> tokenizer;
  int64_t evaluated_copies = 0;  ///< How many evaluation images are also in the training set. Set only on rank 0.
};

struct LoadLimits {
  int64_t memory_bytes = 0;
  int threads = 1;
};

/// What a source's `tokenizer` key says. If neither `bytes` nor `path` is set, the pretrained model's tokenizer is
/// used.
struct TokenizerChoice {
  bool is_stated() const { return bytes || path; }

  bool bytes = false;
  std::optional<Path> path;
  bool is_needed = true;  ///< False for data that is already tokenized.
  /// Set if the source can train a tokenizer on its own text, for a job that has no other.
  std::function<TokenizerFiles()> train;
};

/// A config's `data` section, read but not yet loaded. A subclass reads its own keys in its constructor.
class DataSource {
 public:
  virtual ~DataSource() = default;

  /// Runs on rank 0 alone, and searches the files. The caller adds the tokenizer. With `for_evaluation`, the training
  /// files are left out if the evaluation can do without them.
  DataIndex index(bool for_evaluation = false) const {
    DataIndex index{.skips_training = for_evaluation && can_evaluate_alone()};
    search(index);
    return index;
  }
  /// Runs on every rank. Refuses missing or damaged files by key and name, and files that need too much memory.
  virtual Data load(DataIndex index, const LoadLimits& limits) const = 0;

  /// Null if the source has no `tokenizer` key.
  virtual const TokenizerChoice* tokenizer() const { return nullptr; }
  /// Whether token ids are bytes in a run that has saved no tokenizer file.
  virtual bool has_byte_ids() const { return tokenizer() != nullptr && tokenizer()->bytes; }
  virtual bool has_reference_translations() const { return false; }

 protected:
  virtual bool can_evaluate_alone() const { return false; }
  /// Fills in where the samples lie, for a source that has to search for them.
  virtual void search(DataIndex& /*index*/) const {}
};

/// What the defaults of a source's keys may depend on.
struct SourceContext {
  const Model& model;  ///< The model is of a kind that the source suits.
  bool fine_tunes = false;
};

/// What a file in src/data/sources defines, as `SourceType type()` in a namespace that is named after the file.
struct SourceType {
  /// How sure a source is that a path holds its kind of data.
  enum class Match : std::uint8_t { kNo, kPossible, kCertain };

  template <class Source>
  static std::shared_ptr<const DataSource> make(Keys& keys, const SourceContext& context) {
    return std::make_shared<Source>(keys, context);
  }
  bool suits(ModelKind kind) const { return std::ranges::count(kinds, kind) > 0; }

  const char* name = "";   ///< The value of data.type.
  const char* holds = "";  ///< What the data consists of, for messages, such as "images".
  std::vector<ModelKind> kinds;
  std::shared_ptr<const DataSource> (*read)(Keys& keys, const SourceContext& context) = nullptr;
  /// Recognizes this source's files, for `lockstep eval MODEL PATH` and `lockstep init --data`. Null if the source
  /// reads no files.
  Match (*match)(const Path& path) = nullptr;
  bool has_both_splits = false;  ///< One `path` holds the training and the test data, in place of `train` and `eval`.
  bool holds_conversations = false;
  bool holds_preferences = false;  ///< A sample is a chosen and a rejected conversation.
};

/// One type for each file in src/data/sources. CMake writes this function.
const std::vector<SourceType>& all_source_types();

}  // namespace lockstep
