// Images and their labels in a file of records.

#include "data/image_table.h"

#include "lockstep/text/records.h"

namespace lockstep::sources::image_table {
namespace {

class ImageTable final : public ImageFileSource {
 public:
  ImageTable(Keys& keys, const SourceContext& context)
      : ImageFileSource(keys, context, ImageFilesConfig::Format::kTable, "a CSV, JSON Lines or Parquet file") {
    config_.image_column =
        keys.text(Key("image", "The column of [a table](images.md#tables) with the images or their paths",
                      "the first of `image`, `img`, `file_name`, `path` and the like")
                      .describing_files(),
                  "");
    config_.label_columns = LabelColumns(keys);
  }
};

SourceType::Match match(const Path& path) {
  using enum SourceType::Match;
  if (!has_name_of_records(path)) return kNo;
  return first_record_satisfies(path, has_image_column) ? kCertain : kPossible;
}

}  // namespace

SourceType type() {
  return {.name = "image_table",
          .holds = "images",
          .kinds = {ModelKind::kImageClassifier},
          .read = SourceType::make<ImageTable>,
          .match = match};
}

}  // namespace lockstep::sources::image_table
