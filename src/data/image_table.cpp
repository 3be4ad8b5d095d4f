#include "data/image_table.h"

#include <algorithm>

#include "data/index_builder.h"
#include "lockstep/core/error.h"
#include "lockstep/formats/base64.h"
#include "lockstep/formats/tfrecord.h"
#include "lockstep/text/records.h"
#include "lockstep/text/sentence_pairs.h"

namespace lockstep {
namespace {

const std::vector<std::string> kUsualImageColumns{"image", "img",        "file_name", "filename", "file",
                                                  "path",  "image_path", "filepath",  "file_path"};

struct ImageCell {
  std::string path;
  std::string bytes;  ///< Empty unless the image is embedded.
};

/// A cell is a path, or Hugging Face's object of `bytes` and `path`. JSON has the bytes in Base64. A plain binary
/// column of Parquet is told from a path by the zero byte that each image's header has.
ImageCell image_cell_of(const nlohmann::ordered_json& record, const std::string& stated_column) {
  const nlohmann::ordered_json& cell = record[require_column(record, stated_column, kUsualImageColumns, "data.image")];
  const auto text_under = [&](const char* key) {
    return cell.contains(key) && cell[key].is_string() ? cell[key].get<std::string>() : "";
  };
  if (cell.is_object()) {
    const std::string bytes = text_under("bytes");
    return {text_under("path"), from_base64(bytes).value_or(bytes)};
  }
  if (cell.is_null()) return {};
  if (!cell.is_string())
    refuse("its image must be a path, or an object with `bytes`, and is of the type {}", cell.type_name());
  const auto& text = cell.get_ref<const std::string&>();
  return text.find('\0') != std::string::npos ? ImageCell{.bytes = text}
                                              : ImageCell{.path = std::string(trimmed(text))};
}

/// The names of a ClassLabel column, or of a list of them. Empty if the file has none.
std::vector<std::string> declared_classes(const nlohmann::json& features, const std::string& column) {
  for (const char* way : {"/names", "/feature/names", "/0/names"}) {
    const auto place = nlohmann::json::json_pointer() / column / nlohmann::json::json_pointer(way);
    if (!features.contains(place) || !features[place].is_array()) continue;
    if (std::ranges::all_of(features[place], &nlohmann::json::is_string)) return features[place];
  }
  return {};
}

/// Replaces a ClassLabel's numbers by their names. -1 marks an image that has no label.
void name_labels(std::optional<std::vector<std::string>>& labels, const std::vector<std::string>& names) {
  if (labels == std::vector<std::string>{"-1"}) labels.reset();
  if (!labels) return;
  for (std::string& label : *labels) {
    const int64_t number = whole_number_in(label).value_or(-1);
    if (number < 0 || number >= std::ssize(names))
      refuse("its label {:.60} is not one of the file's {} classes", label, names.size());
    label = names[number];
  }
}

class TableIndexer {
 public:
  TableIndexer(const Path& table, std::size_t source, IndexBuilder& builder)
      : folder_(table.parent_path()), source_(source), builder_(builder), features_(features_of(table)) {
    if (config_.label_columns.names.size() > 1) builder_.declare_classes(config_.label_columns.names);
  }

  void add(const nlohmann::ordered_json& record) {
    ImageCell image = image_cell_of(record, config_.image_column);
    std::optional<std::vector<std::string>> labels = labels_in(record, config_.label_columns);
    if (++rows_ == 1 && config_.label_columns.names.size() <= 1) {
      class_names_ = declared_classes(features_, label_column_of(record, config_.label_columns));
      if (!class_names_.empty()) builder_.declare_classes(class_names_);
    }
    if (!class_names_.empty()) name_labels(labels, class_names_);
    if (image.bytes.empty()) return add_file(std::move(image.path), labels);

    const std::string name = fmt::format("row {}{}{}", rows_, image.path.empty() ? "" : ", ", image.path);
    builder_.add({.source = source_,
                  .name = name,
                  .offset = embedded_bytes_,
                  .bytes = std::ssize(image.bytes),
                  .identity = masked_crc32c(image.bytes)},
                 labels);
    embedded_bytes_ += std::ssize(image.bytes);
  }

 private:
  void add_file(std::string path, const std::optional<std::vector<std::string>>& labels) {
    if (path.empty()) refuse("it names no image; fill it in, or remove the row");
    if (!is_present(folder_ / path)) std::ranges::replace(path, '\\', '/');  // The table may be from Windows.
    std::error_code error;
    const auto bytes = static_cast<int64_t>(std::filesystem::file_size(folder_ / path, error));
    if (error) {
      refuse("{:.300}: {}; a path must be that of a local file, with its extension, and starts from the table's folder",
             (folder_ / path).string(), error.message());
    }
    if (const auto [earlier, is_new] = labels_of_file_.try_emplace(path, labels); !is_new && earlier->second != labels)
      refuse("an earlier row gives {:.300} another label; correct one, or put all of its labels in one row", path);
    builder_.add({.source = source_, .name = path, .offset = kNotEmbedded, .bytes = bytes}, labels);
  }

  Path folder_;
  std::size_t source_;
  IndexBuilder& builder_;
  const ImageFilesConfig& config_ = builder_.config();
  nlohmann::json features_;
  std::vector<std::string> class_names_;
  std::map<std::string, std::optional<std::vector<std::string>>> labels_of_file_;
  int64_t rows_ = 0;
  int64_t embedded_bytes_ = 0;
};

void for_each_row(const Path& table, const std::function<void(const nlohmann::ordered_json&)>& use) {
  read_records(table, [&](const PlacedRecord& record) {
    at_place(record.place, [&] { use(record.parse()); });
    return true;
  });
}

}  // namespace

bool has_image_column(const nlohmann::ordered_json& record) {
  if (!find_column(record, "", kUsualImageColumns)) return false;
  const ImageCell cell = image_cell_of(record, "");
  return !cell.bytes.empty() || is_image_name(cell.path);
}

void index_table(const Path& table, std::size_t source, IndexBuilder& builder) {
  require_plain_file(table);
  TableIndexer indexer(table, source, builder);
  for_each_row(table, std::bind_front(&TableIndexer::add, &indexer));
}

File unpack_images(const Path& table, const ImageFilesConfig& config) {
  const auto write = [&](File& file) {
    for_each_row(table,
                 [&](const nlohmann::ordered_json& row) { file.write(image_cell_of(row, config.image_column).bytes); });
  };
  if (!config.index_cache) {
    File file = File::anonymous();
    write(file);
    return file;
  }
  const std::string subject = stamp_of(table).SerializeAsString() + config.image_column;
  const Path kept =
      *config.index_cache / fmt::format("{}-{:016x}.images", table.stem().string(), random_stream(0, subject).key);
  std::error_code shown_by_the_next_call;
  std::filesystem::create_directories(*config.index_cache, shown_by_the_next_call);
  if (!is_present(kept)) replace_file(kept, write);
  return File::open(kept);
}

}  // namespace lockstep
