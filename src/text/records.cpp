#include "lockstep/text/records.h"

#include <algorithm>

#include "lockstep/core/activity.h"
#include "text/record_file.h"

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

}  // namespace lockstep
