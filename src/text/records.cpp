#include "lockstep/text/records.h"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <cmath>

#include "lockstep/core/activity.h"
#include "lockstep/core/error.h"
#include "text/parquet_records.h"

namespace lockstep {

void read_records(const Path& file, const std::function<bool(PlacedRecord record)>& use) {
  RecordFile records(file, {}, RecordFile::Expected::kRecords);
  while (std::optional<FileRecord> record = records.plain() == nullptr ? records.next() : std::nullopt) {
    activity::pulse();
    // A spreadsheet saves an empty row as a line of delimiters.
    if (record->json.empty() && std::ranges::all_of(record->fields, [](const auto& cell) { return cell == ""; }))
      continue;
    PlacedRecord placed{.place = fmt::format("{} {} of {}", record->unit, record->number, file.string()),
                        .bytes = record->bytes()};
    placed.parse = [unparsed = *std::move(record)]() mutable { return unparsed.take_fields_in_order(); };
    if (!use(std::move(placed))) return;
  }
}

bool first_record_satisfies(const Path& file, const std::function<bool(const nlohmann::ordered_json&)>& condition) {
  bool holds = false;
  try {
    if (std::error_code pipe; !std::filesystem::is_regular_file(file, pipe)) return false;
    read_records(file, [&](const PlacedRecord& record) {
      holds = condition(record.parse());
      return false;
    });
  } catch (const Error&) {  // Reading the data will report it.
  }
  return holds;
}

nlohmann::json features_of(const Path& file) {
  UnpackingReader bytes(file);
  if (!starts_as_parquet(bytes.peek(8))) return {};
  nlohmann::json described = nlohmann::json::parse(ParquetRecords(file, bytes, {}).metadata("huggingface"), nullptr,
                                                   /*allow_exceptions=*/false);
  const nlohmann::json::json_pointer features("/info/features");
  return described.contains(features) ? std::move(described[features]) : nlohmann::json();
}

std::optional<int64_t> whole_number_in(const std::string& cell) {
  double number = 0;
  const auto [end, error] = std::from_chars(cell.data(), cell.data() + cell.size(), number);
  const bool is_whole = error == std::errc() && *end == '\0' && std::abs(number) < 1e15 && number == std::floor(number);
  return is_whole ? std::optional(static_cast<int64_t>(number)) : std::nullopt;
}

}  // namespace lockstep
