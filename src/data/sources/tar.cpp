// Images and their labels in WebDataset's tar shards.

#include "data/image_files.h"
#include "lockstep/core/units.h"

namespace lockstep::sources::tar {
namespace {

class TarShards final : public ImageFileSource {
 public:
  TarShards(Keys& keys, const SourceContext& context)
      : ImageFileSource(keys, context, ImageFilesConfig::Format::kTar, "a shard, a pattern or a list of them") {
    config_.label_columns = LabelColumns(keys);
  }
};

SourceType::Match match(const Path& path) {
  return in_lower_case(path.extension()) == ".tar" ? SourceType::Match::kCertain : SourceType::Match::kNo;
}

}  // namespace

SourceType type() {
  return {.name = "tar",
          .holds = "images",
          .kinds = {ModelKind::kImageClassifier},
          .read = SourceType::make<TarShards>,
          .match = match};
}

}  // namespace lockstep::sources::tar
