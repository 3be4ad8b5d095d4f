#pragma once

#include <optional>
#include <string>
#include <vector>

#include "lockstep/keys/keys.h"

namespace lockstep {

/// An entry of data.train, or a set of data.eval.
struct FileGroup {
  /// For messages: its first path, and its last if it has several.
  std::string describe() const;

  std::vector<Path> paths;
  std::vector<Path> targets;     ///< For pairs in two files: the translations of `paths`.
  std::optional<double> weight;  ///< Only in data.train.
  std::string name;              ///< Only in data.eval, if it names its sets.
  bool holds_questions = false;  ///< Only in data.eval: multiple-choice questions.
};

/// The paths of all groups, in order.
std::vector<Path> paths_of(const std::vector<FileGroup>& groups);

/// What a source's `train` and `eval` may be, besides paths, weighted entries and named sets.
struct FileForms {
  const char* what_to_name = "";  ///< For the message if `train` is missing.
  bool keeps_entries = false;     ///< The entries of `train` stay apart even if they have no weights.
  bool has_pairs = false;         ///< {"source": ..., "target": ...}
  bool has_questions = false;     ///< {"choices": ...} in `eval`.
};

/// The keys data.train and data.eval.
struct SplitFiles {
  SplitFiles() = default;
  SplitFiles(Keys& keys, const FileForms& forms);

  /// Either every entry has a weight, or none has.
  bool is_mix() const { return train.front().weight.has_value(); }
  /// A config lists the files that its patterns match, unless they are very many. The result lists those too.
  SplitFiles with_patterns_expanded() const;

  std::vector<FileGroup> train;
  std::vector<FileGroup> eval;
};

}  // namespace lockstep
