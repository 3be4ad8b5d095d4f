#include "lockstep/report/csv.h"

namespace lockstep {

std::string csv_text(std::string text) {
  // Spreadsheets run a cell that starts like a formula, even a quoted one. An apostrophe marks it as text.
  const std::size_t start = text.find_first_not_of(" \t\r\n");
  if (start != std::string::npos && text.find_first_of("=+-@") == start) text.insert(0, "'");
  // Semicolons and tabs separate the cells in some locales.
  if (text.find_first_of(",;\"\t\r\n") == std::string::npos) return text;
  std::string quoted = "\"";
  for (const char byte : text) quoted.append(byte == '"' ? 2 : 1, byte);
  return quoted + '"';
}

}  // namespace lockstep
