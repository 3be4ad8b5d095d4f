#pragma once

#include <string>

namespace lockstep {

/// A cell of a CSV file that a spreadsheet takes as this text.
std::string csv_text(std::string text);

}  // namespace lockstep
