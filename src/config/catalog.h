#pragma once

#include <string>
#include <vector>

#include "lockstep/keys/document.h"

namespace lockstep {

/// Markdown without its links and code marks.
std::string without_markup(const std::string& markdown);

struct KeyEntry {
  std::string key;                 ///< The full dotted name.
  std::vector<Json> forms;         ///< See forms.h.
  std::vector<std::string> types;  ///< The section types that have this key. Empty: all.
  std::string fallback;            ///< The default. Like `meaning`, it is Markdown.
  std::string meaning;

  /// The dotted name of the key's section. Empty for a top-level key.
  std::string parent() const { return key.substr(0, key.rfind('.') == std::string::npos ? 0 : key.rfind('.')); }
  std::string last_part() const { return key.substr(key.rfind('.') + 1); }
  std::string plain_meaning() const { return without_markup(meaning); }
};

/// Every key, as the calls that read it declare it.
std::vector<KeyEntry> catalog_of_keys();

}  // namespace lockstep
