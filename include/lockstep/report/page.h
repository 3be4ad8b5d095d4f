#pragma once

#include <filesystem>
#include <string>
#include <vector>

namespace lockstep {

/// What a run folder holds. A text is empty where its file is missing.
struct RunOnRecord {
  std::string name;
  std::filesystem::path metrics;
  std::string config;
  std::string summary;
  std::string memory;
  std::string classes;
};

/// One HTML file that needs no other, with the runs' curves overlaid.
std::string report_page(const std::vector<RunOnRecord>& runs);

}  // namespace lockstep
