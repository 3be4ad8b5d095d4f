// Images and their labels in TensorFlow's records.

#include "data/image_files.h"
#include "lockstep/keys/keys.h"
#include "lockstep/text/records.h"

namespace lockstep::sources::tfrecord {
namespace {

class TfRecords final : public ImageFileSource {
 public:
  TfRecords(Keys& keys, const SourceContext& context)
      : ImageFileSource(keys, context, ImageFilesConfig::Format::kTfRecord, "a shard, a pattern or a list of them") {
    config_.first_label = keys.optional_integer(
        Key("first_label", "The label of the first class", "from the data").describing_files(), {.min = 0, .max = 1});
  }

  bool can_evaluate_alone() const override { return config_.first_label && ImageFileSource::can_evaluate_alone(); }
};

/// ImageNet's records have no extension.
SourceType::Match match(const Path& path) {
  using enum SourceType::Match;
  if (std::filesystem::is_directory(path) || has_name_of_records(path)) return kNo;
  return path.filename().string().find(".tfrecord") != std::string::npos ? kCertain : kPossible;
}

}  // namespace

SourceType type() {
  return {.name = "tfrecord",
          .holds = "images",
          .kinds = {ModelKind::kImageClassifier},
          .read = SourceType::make<TfRecords>,
          .match = match};
}

}  // namespace lockstep::sources::tfrecord
