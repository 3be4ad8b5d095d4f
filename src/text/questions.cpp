#include "lockstep/text/questions.h"

#include <algorithm>
#include <cmath>

#include "lockstep/core/error.h"
#include "lockstep/formats/file.h"
#include "lockstep/text/records.h"
#include "text/record_file.h"

namespace lockstep {
namespace {

/// The keys of a question's text, its choices and its answer.
using QuestionKeys = std::vector<std::string>;
const QuestionKeys kPlainKeys{"question", "choices", "answer"};
const QuestionKeys kHellaSwagKeys{"ctx", "endings", "label"};

/// A table's cell is text, so a list or a number stands in it as JSON. HellaSwag has its labels in quotes too.
nlohmann::json unquoted(const nlohmann::json& value) {
  if (!value.is_string()) return value;
  return nlohmann::json::parse(value.get_ref<const std::string&>(), nullptr, /*allow_exceptions=*/false);
}

Question question_of(const nlohmann::json& fields) {
  const QuestionKeys& keys = fields.contains("ctx") ? kHellaSwagKeys : kPlainKeys;
  for (const std::string& key : keys) {
    if (fields.contains(key)) continue;
    refuse(
        R"(it has no "{}", but {}; a question needs "question", "choices" and "answer", or "ctx", "endings" and "label")",
        key, list_keys(fields));
  }
  if (!fields[keys[0]].is_string()) refuse(R"(its "{}" must be text)", keys[0]);
  const nlohmann::json choices = unquoted(fields[keys[1]]);
  if (!choices.is_array() || choices.size() < 2 || !std::ranges::all_of(choices, &nlohmann::json::is_string)) {
    refuse(R"(its "{}" must be a list of two texts or more, such as ["yes", "no"])", keys[1]);
  }
  if (std::ranges::count(choices, "") > 0) refuse(R"(one of its "{}" is empty)", keys[1]);
  const nlohmann::json answer = unquoted(fields[keys[2]]);
  const double index = answer.is_number() ? answer.get<double>() : -1;
  if (index < 0 || index >= static_cast<double>(choices.size()) || index != std::floor(index)) {
    refuse(R"(its "{}" must be the index of the right choice, from 0 to {})", keys[2], choices.size() - 1);
  }
  return {fields[keys[0]], choices.get<std::vector<std::string>>(), static_cast<std::size_t>(index)};
}

}  // namespace

std::vector<Question> read_questions(const Path& file) {
  require_plain_file(file);
  std::vector<Question> questions;
  read_records(file, [&](const PlacedRecord& record) {
    questions.push_back(at_place(record.place, [&] { return question_of(record.parse()); }));
    return true;
  });
  if (questions.empty()) refuse("{} holds no question; check the path", file.string());
  return questions;
}

}  // namespace lockstep
