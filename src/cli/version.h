#pragma once

#include <string>

namespace lockstep::cli {

/// The version, the commit, and the backends that this copy has. It loads none of them.
std::string version_text();

}  // namespace lockstep::cli
