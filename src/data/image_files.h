#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "data/record_labels.h"
#include "data/split_files.h"
#include "lockstep/data/source.h"
#include "lockstep/data/views.h"

namespace lockstep {

/// Encoded images, which are read as they are needed.
struct ImageFilesConfig {
  enum class Format : std::uint8_t { kFolder, kTar, kTfRecord, kTable };
  Format format = Format::kFolder;
  std::vector<Path> train;
  std::vector<Path> eval;
  double eval_fraction = 0;
  ImagePipeline pipeline;
  std::vector<std::string> class_names;  ///< The model's classes, if it knows them.
  std::optional<int64_t> classes;
  std::optional<int64_t> first_label;
  std::optional<int64_t> workers;
  std::optional<int64_t> max_damaged;
  std::optional<Path> index_cache;
  bool keeps_small_sizes = false;  ///< If no size is set, small images are not enlarged.
  bool multi_label = false;
  LabelColumns label_columns;
  std::string image_column;  ///< Of a table. Empty: the first of the usual names.
};

/// The base class of the sources of encoded images.
class ImageFileSource : public DataSource {
 public:
  /// `what_to_name` says what `train` must be, for the message if it is missing.
  ImageFileSource(Keys& keys, const SourceContext& context, ImageFilesConfig::Format format, const char* what_to_name);

  Data load(DataIndex index, const LoadLimits& limits) const final;

 protected:
  void search(DataIndex& index) const final;
  /// The training set may determine the evaluation's labels, so it is skipped only if its files are not available.
  bool can_evaluate_alone() const override;

  ImageFilesConfig config_;

 private:
  /// The files to read, with their patterns expanded. Without the training files, the evaluated ones take their place.
  SplitFiles files_for(const DataIndex& index) const;
  /// `config_` with the paths of those files.
  ImageFilesConfig config_for(const SplitFiles& files) const;

  SplitFiles files_;
};

}  // namespace lockstep
