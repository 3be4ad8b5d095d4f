#pragma once

#include <string>
#include <variant>
#include <vector>

#include "lockstep/core/integer.h"

namespace lockstep {

/// A JSON object whose keys keep their order: a line of metrics, a summary, a command's result.
class Record {
 public:
  /// Valid JSON, to be included as it is.
  struct Json {
    std::string text;
  };
  using Field = std::variant<bool, int64_t, double, std::string, Json>;

  Record() = default;
  Record(std::initializer_list<std::pair<std::string, Field>> fields) : fields_(fields) {}

  Record& add(std::string key, Field value);
  Record& add(const Record& other);

  /// The value of a key that holds a number.
  double number(const std::string& key) const;
  /// The value of a key that holds a string.
  const std::string& word(const std::string& key) const;
  std::vector<std::pair<std::string, double>> numbers() const;

  /// On one line. A number that is not finite becomes null.
  std::string json() const;
  Json nested() const { return {json()}; }
  static Json list(const std::vector<Record>& records);
  static Json list(const std::vector<std::string>& texts);
  static Json list(const std::vector<double>& numbers);
  static Json list(const std::vector<std::vector<double>>& rows);
  /// For people, without what is nested: "loss 1.93  accuracy 0.891".
  std::string text() const;

 private:
  const Field& at(const std::string& key) const;

  std::vector<std::pair<std::string, Field>> fields_;
};

/// A field of a record's JSON, as text without quotes. Empty if there is none, or the JSON is damaged.
std::string field_of(const std::string& json, const char* key);

/// Prints a command's result on standard output.
void print_result(const std::string& text);
/// The same with no line break.
void print_part_of_result(const std::string& text);

}  // namespace lockstep
