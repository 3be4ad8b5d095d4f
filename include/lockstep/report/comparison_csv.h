#pragma once

#include <string>
#include <vector>

#include "lockstep/report/page.h"

namespace lockstep {

/// The ranked table of the runs, in the CSV of RFC 4180. A spreadsheet takes none of its cells for a formula.
std::string comparison_csv(const std::vector<RunOnRecord>& runs);

}  // namespace lockstep
