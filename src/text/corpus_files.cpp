// Lists the files of a corpus.

#include <algorithm>
#include <set>

#include "lockstep/core/activity.h"
#include "lockstep/core/error.h"
#include "lockstep/core/log.h"
#include "lockstep/core/path.h"
#include "lockstep/core/units.h"
#include "lockstep/formats/file.h"
#include "lockstep/text/corpus.h"
#include "text/record_file.h"

namespace lockstep {
namespace {

void list_folder(const Path& folder, std::vector<Path>& files) {
  namespace fs = std::filesystem;
  const std::ptrdiff_t before = std::ssize(files);
  try {
    fs::recursive_directory_iterator entries(folder, fs::directory_options::follow_directory_symlink);
    for (const fs::directory_entry& entry : entries) {
      activity::pulse();
      if (is_hidden_name(entry.path().filename().string())) {
        entries.disable_recursion_pending();
      } else if (!entry.is_directory()) {
        files.push_back(entry);
      }
    }
  } catch (const fs::filesystem_error& error) {
    refuse("cannot list {}: {}", folder.string(), error.what());
  }
  if (std::ssize(files) == before) refuse("{} holds no files; check the path", folder.string());
  std::sort(files.begin() + before, files.end());
}

/// Whether the file is named like the metadata of a downloaded data set: its README, licence or loading script.
bool has_name_of_description(const Path& file) {
  const std::string stem = in_lower_case(file.stem());
  return stem == "readme" || stem == "license" || stem == "licence" || stem == "citation" || stem == "dataset_info" ||
         stem == "dataset_infos" || (file.extension() == ".py" && file.stem() == file.parent_path().filename());
}

/// Whether the file is a Hugging Face data set card: a README.md with YAML front matter.
bool is_card(const Path& file) {
  std::error_code shown_when_read;
  return file.filename() == "README.md" && std::filesystem::is_regular_file(file, shown_when_read) &&
         TextFile(file).peek().starts_with("---\n");
}

/// Removes the metadata files of data sets. A folder is a data set if it has a card, or files of records at any depth.
void leave_out_descriptions(std::vector<Path>& files) {
  if (std::ranges::all_of(files, has_name_of_description)) return;
  std::set<Path> data_sets;
  for (const Path& file : files) {
    if (is_card(file)) data_sets.insert(file.parent_path());
    if (!has_name_of_records(file)) continue;
    for (Path folder = file; folder.has_relative_path();) data_sets.insert(folder = folder.parent_path());
  }
  Path example;
  const std::size_t left_out = std::erase_if(files, [&](const Path& file) {
    const bool describes = has_name_of_description(file) && data_sets.contains(file.parent_path());
    if (describes) example = file;
    return describes;
  });
  if (left_out > 0)
    log::info("left out {} about the data set, such as {}", count_of(static_cast<int64_t>(left_out), "file"),
              example.string());
}

}  // namespace

std::vector<Path> list_files(const std::vector<Path>& paths) {
  std::vector<Path> files;
  for (const Path& path : paths) {
    if (std::error_code shown_when_read; std::filesystem::is_directory(path, shown_when_read)) {
      list_folder(path, files);
    } else {
      files.push_back(path);
    }
  }
  leave_out_descriptions(files);
  return files;
}

}  // namespace lockstep
