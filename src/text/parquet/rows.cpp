#include "text/parquet/rows.h"

#include <arrow/array.h>
#include <arrow/io/file.h>
#include <arrow/memory_pool.h>
#include <arrow/record_batch.h>
#include <arrow/scalar.h>
#include <arrow/util/key_value_metadata.h>
#include <parquet/arrow/reader.h>
#include <parquet/metadata.h>
#include <parquet/properties.h>
#include <parquet/schema.h>

#include <algorithm>
#include <stdexcept>

namespace lockstep::parquet_module {
namespace {

void check(const arrow::Status& status) {
  if (!status.ok()) throw std::runtime_error(status.message());
}

template <class T>
T checked(arrow::Result<T> result) {
  check(result.status());
  return std::move(result).ValueUnsafe();
}

/// A value of a type that JSON lacks, such as a date, becomes its text.
nlohmann::ordered_json to_json(const arrow::Scalar& value) {
  if (!value.is_valid) return nullptr;
  if (const auto* text = dynamic_cast<const arrow::BaseBinaryScalar*>(&value)) return text->view();
  if (const auto* code = dynamic_cast<const arrow::DictionaryScalar*>(&value))
    return to_json(*checked(code->GetEncodedValue()));
  if (const auto* list = dynamic_cast<const arrow::BaseListScalar*>(&value)) {
    nlohmann::ordered_json items = nlohmann::ordered_json::array();
    for (std::int64_t at = 0; at < list->value->length(); ++at)
      items.push_back(to_json(*checked(list->value->GetScalar(at))));
    return items;
  }
  if (const auto* fields = dynamic_cast<const arrow::StructScalar*>(&value)) {
    nlohmann::ordered_json object = nlohmann::ordered_json::object();
    for (int at = 0; at < value.type->num_fields(); ++at)
      object[value.type->field(at)->name()] = to_json(*fields->value[at]);
    return object;
  }
  const nlohmann::ordered_json number =
      nlohmann::ordered_json::parse(value.ToString(), nullptr, /*allow_exceptions=*/false);
  return number.is_discarded() ? nlohmann::ordered_json(value.ToString()) : number;
}

/// Reads a few rows at a time, however large the file's row groups are.
class ArrowRows final : public Rows {
 public:
  explicit ArrowRows(const char* path) {
    arrow::MemoryPool* pool = arrow::system_memory_pool();
    parquet::ReaderProperties storage(pool);
    storage.enable_buffered_stream();
    storage.set_page_checksum_verification(true);
    parquet::ArrowReaderProperties batches;
    batches.set_pre_buffer(false);
    batches.set_batch_size(64);
    parquet::arrow::FileReaderBuilder builder;
    check(builder.Open(checked(arrow::io::ReadableFile::Open(path, pool)), storage));
    file_ = checked(builder.memory_pool(pool)->properties(batches)->Build());
  }

  std::vector<std::string> columns() const override {
    std::shared_ptr<arrow::Schema> schema;
    check(file_->GetSchema(&schema));
    return schema->field_names();
  }

  void select(const std::vector<std::string>& columns) override {
    const parquet::FileMetaData& metadata = *file_->parquet_reader()->metadata();
    std::vector<int> leaves;
    for (int leaf = 0; leaf < metadata.num_columns(); ++leaf) {
      if (std::ranges::count(columns, metadata.schema()->GetColumnRoot(leaf)->name()) > 0) leaves.push_back(leaf);
    }
    std::vector<int> groups(metadata.num_row_groups());
    for (int group = 0; group < metadata.num_row_groups(); ++group) groups[group] = group;
    batches_ = checked(file_->GetRecordBatchReader(groups, leaves));
  }

  nlohmann::ordered_json next() override {
    while (!batch_ || row_ == batch_->num_rows()) {
      check(batches_->ReadNext(&batch_));
      if (!batch_) return nullptr;
      check(batch_->ValidateFull());
      row_ = 0;
    }
    nlohmann::ordered_json row = nlohmann::ordered_json::object();
    for (int column = 0; column < batch_->num_columns(); ++column) {
      row[batch_->column_name(column)] = to_json(*checked(batch_->column(column)->GetScalar(row_)));
    }
    ++row_;
    return row;
  }

  std::int64_t size() const override { return file_->parquet_reader()->metadata()->num_rows(); }

  std::string metadata(const std::string& key) const override {
    const auto& entries = file_->parquet_reader()->metadata()->key_value_metadata();
    return entries ? entries->Get(key).ValueOr("") : "";
  }

 private:
  std::unique_ptr<parquet::arrow::FileReader> file_;
  std::unique_ptr<arrow::RecordBatchReader> batches_;
  std::shared_ptr<arrow::RecordBatch> batch_;
  std::int64_t row_ = 0;
};

}  // namespace
}  // namespace lockstep::parquet_module

lockstep::parquet_module::Rows* lockstep_open_parquet_3(const char* path) {
  return new lockstep::parquet_module::ArrowRows(path);
}
