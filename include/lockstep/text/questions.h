#pragma once

#include <string>
#include <vector>

#include "lockstep/core/path.h"

namespace lockstep {

/// A multiple-choice question. The likeliest of `choices` as a continuation of `text` is a model's answer.
struct Question {
  std::string text;
  std::vector<std::string> choices;
  std::size_t answer = 0;
};

/// Reads a file of records with `question`, `choices` and `answer`, or with HellaSwag's `ctx`, `endings` and `label`.
/// Refuses a wrong record by its file and row.
std::vector<Question> read_questions(const Path& file);

}  // namespace lockstep
