#pragma once

#include <string>
#include <vector>

namespace lockstep {

/// Rows of cells, all rows of one length.
using Table = std::vector<std::vector<std::string>>;

/// The first `left_columns` columns are aligned left, and the rest right.
std::string format_table(const Table& table, std::size_t left_columns);

}  // namespace lockstep
