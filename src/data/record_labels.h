#pragma once

#include <nlohmann/json.hpp>

#include <optional>
#include <string>
#include <vector>

#include "lockstep/keys/keys.h"

/// An image's labels, as a row of a table or a shard's .json has them.
namespace lockstep {

struct LabelColumns {
  LabelColumns() = default;
  explicit LabelColumns(Keys& keys);

  /// One column that holds the labels, or a column of zeros and ones for each class. Empty: the first of the usual
  /// names.
  std::vector<std::string> names;
  std::string separator = "auto";  ///< Between the labels of one cell; or "auto" or "none", for one label.
};

/// The `stated` key of a record, or if that is empty the first of the `usual` ones that it has, in any letter case.
std::optional<std::string> find_column(const nlohmann::ordered_json& record, const std::string& stated,
                                       const std::vector<std::string>& usual);
/// Like find_column(), but refuses a record without it. `setting` is the config key that names the column.
std::string require_column(const nlohmann::ordered_json& record, const std::string& stated,
                           const std::vector<std::string>& usual, const char* setting);

/// The column with a record's labels, where there is only one.
std::string label_column_of(const nlohmann::ordered_json& record, const LabelColumns& columns);

/// A record's labels as text, with whole numbers in their shortest form. Nothing if the cell is blank.
std::optional<std::vector<std::string>> labels_in(const nlohmann::ordered_json& record, const LabelColumns& columns);

/// Refuses classes that look like mistakes: two that differ only in case or encoding, or one that is a list of others.
void refuse_doubtful_classes(const std::vector<std::string>& classes, const LabelColumns& columns);

}  // namespace lockstep
