#include "lockstep/report/record.h"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <nlohmann/json.hpp>

#include <algorithm>
#include <cmath>
#include <csignal>
#include <cstdio>
#include <cstring>

#include "lockstep/core/activity.h"
#include "lockstep/core/error.h"

namespace lockstep {
namespace {

std::string to_json(const Record::Json& value) { return value.text; }

template <class T>
std::string to_json(const T& value) {
  return nlohmann::json(value).dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
}

std::string to_json(const Record::Field& field) {
  return std::visit([](const auto& value) { return to_json(value); }, field);
}

}  // namespace

Record& Record::add(std::string key, Field value) {
  fields_.emplace_back(std::move(key), std::move(value));
  return *this;
}

Record& Record::add(const Record& other) {
  fields_.insert(fields_.end(), other.fields_.begin(), other.fields_.end());
  return *this;
}

const Record::Field& Record::at(const std::string& key) const {
  const auto field = std::ranges::find_if(fields_, [&](const auto& each) { return each.first == key; });
  if (field == fields_.end()) fail("there is no metric {}", key);
  return field->second;
}

double Record::number(const std::string& key) const {
  const auto* whole = std::get_if<int64_t>(&at(key));
  return whole != nullptr ? static_cast<double>(*whole) : std::get<double>(at(key));
}

const std::string& Record::word(const std::string& key) const { return std::get<std::string>(at(key)); }

std::vector<std::pair<std::string, double>> Record::numbers() const {
  std::vector<std::pair<std::string, double>> all;
  for (const auto& [key, value] : fields_) {
    if (std::holds_alternative<int64_t>(value) || std::holds_alternative<double>(value))
      all.emplace_back(key, number(key));
  }
  return all;
}

std::string Record::json() const {
  std::vector<std::string> members;
  members.reserve(fields_.size());
  for (const auto& [key, value] : fields_) members.push_back(to_json(key) + ": " + to_json(value));
  return fmt::format("{{{}}}", fmt::join(members, ", "));
}

Record::Json Record::list(const std::vector<std::string>& texts) { return {to_json(texts)}; }

Record::Json Record::list(const std::vector<double>& numbers) { return {to_json(numbers)}; }

Record::Json Record::list(const std::vector<std::vector<double>>& rows) { return {to_json(rows)}; }

Record::Json Record::list(const std::vector<Record>& records) {
  std::vector<std::string> items;
  items.reserve(records.size());
  for (const Record& record : records) items.push_back(record.json());
  return {fmt::format("[{}]", fmt::join(items, ", "))};
}

std::string Record::text() const {
  std::vector<std::string> parts;
  for (const auto& [key, value] : fields_) {
    if (std::holds_alternative<Json>(value)) continue;
    const auto* number = std::get_if<double>(&value);
    if (number == nullptr) {
      parts.push_back(key + " " + to_json(value));
    } else {
      parts.push_back(*number < 1000 ? fmt::format("{} {:.4g}", key, *number) : fmt::format("{} {:.0f}", key, *number));
    }
  }
  return fmt::format("{}", fmt::join(parts, "  "));
}

std::string field_of(const std::string& json, const char* key) {
  const auto record = nlohmann::json::parse(json, nullptr, /*allow_exceptions=*/false);
  if (!record.contains(key)) return "";
  return record[key].is_string() ? record[key].get<std::string>() : record[key].dump();
}

void print_result(const std::string& text) { print_part_of_result(text + "\n"); }

void print_part_of_result(const std::string& text) {
  const activity::Patience patience(activity::Patience::kForAReader);
  if (std::fwrite(text.data(), 1, text.size(), stdout) == text.size() && std::fflush(stdout) == 0) return;
  if (errno == EPIPE) {
    // A reader such as `head` has all that it wants, and a filter then ends without a word.
    std::signal(SIGPIPE, SIG_DFL);
    std::raise(SIGPIPE);
  }
  fail("cannot write to standard output: {}", std::strerror(errno));
}

}  // namespace lockstep
