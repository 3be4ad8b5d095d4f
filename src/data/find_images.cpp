#include <algorithm>
#include <set>

#include "lockstep/core/activity.h"
#include "lockstep/data/dataset.h"
#include "lockstep/formats/file.h"
#include "lockstep/keys/paths.h"

namespace lockstep {
namespace {

/// `visited` has the folders so far, since a link may lead back to one.
void add_images_below(const Path& folder, std::set<Path>& visited, std::vector<std::string>& images) {
  if (!visited.insert(std::filesystem::canonical(folder)).second) return;
  std::error_code error;
  const std::set<Path> entries(std::filesystem::directory_iterator(folder, error), {});
  if (error) refuse("cannot read the folder {}: {}; check the path", folder.string(), error.message());
  for (const Path& entry : entries) {
    activity::pulse();
    if (is_hidden_name(entry.filename().string())) continue;
    if (is_directory(entry, error)) {
      add_images_below(entry, visited, images);
    } else if (is_image_name(entry.filename().string())) {
      images.push_back(entry);
    }
  }
}

}  // namespace

std::vector<std::string> find_images(const std::string& path) {
  const bool is_pattern = !is_present(path) && path.find_first_of("*?[") != std::string::npos;
  std::error_code shown_when_read;
  if (!is_pattern && !std::filesystem::is_directory(path, shown_when_read)) return {path};
  std::vector<std::string> images;
  std::set<Path> visited;
  for (Path match : is_pattern ? expand_pattern(path) : std::vector<Path>{path}) {
    // The results name the files as a shell would have.
    if (is_pattern && !path.starts_with('/') && !path.starts_with('~'))
      match = match.lexically_relative(std::filesystem::current_path());
    if (is_directory(match, shown_when_read)) {
      add_images_below(match, visited, images);
    } else if (is_image_name(match.filename().string())) {
      images.push_back(match);
    }
  }
  if (images.empty()) refuse("{} has no JPEG, PNG, WebP, BMP or TIFF image; check the path", path);
  return images;
}

}  // namespace lockstep
