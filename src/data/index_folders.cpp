// ImageNet's layout: a subfolder for each class, with its images at any depth below.

#include <algorithm>
#include <set>

#include "data/index_builder.h"
#include "lockstep/core/activity.h"
#include "lockstep/core/error.h"
#include "lockstep/core/units.h"
#include "lockstep/formats/file.h"

namespace lockstep {
namespace {

namespace fs = std::filesystem;

struct Listing {
  std::vector<std::string> folders;
  std::vector<std::string> files;
};

/// Lists a folder sorted by bytes, so that the order depends on neither the filesystem nor the locale.
Listing list(const Path& folder, const std::set<Path>& left_out, IndexBuilder& builder) {
  builder.stamp(folder);
  Listing listing;
  std::error_code error;
  for (fs::directory_iterator entry(folder, error); !error && entry != fs::directory_iterator();
       entry.increment(error)) {
    activity::pulse();
    std::string name = entry->path().filename().string();
    std::error_code broken_link;
    if (!is_hidden_name(name) && !left_out.contains(entry->path()))
      (entry->is_directory(broken_link) ? listing.folders : listing.files).push_back(std::move(name));
  }
  if (error) refuse("cannot read the folder {}: {}; check the path", folder.string(), error.message());
  std::ranges::sort(listing.folders);
  std::ranges::sort(listing.files);
  return listing;
}

/// One class within one root.
struct ClassFolder {
  const Path& root;
  const std::set<Path>& left_out;
  std::size_t source;
  int64_t label;
  IndexBuilder& builder;
  std::set<Path> visited;
  int64_t images = 0;

  void add(const std::string& relative) {
    const Listing listing = list(root / relative, left_out, builder);
    if (!visited.insert(fs::canonical(root / relative)).second) {
      refuse("{} leads back to a folder that has been read; remove the link", (root / relative).string());
    }
    for (const std::string& file : listing.files) {
      const std::string name = fmt::format("{}/{}", relative, file);
      if (!builder.accepts(name, root)) continue;
      std::error_code error;
      const auto bytes = static_cast<int64_t>(fs::file_size(root / name, error));
      if (error) {
        builder.stamp(root / name);  // Repairing a symlink does not change its folder's time.
        builder.add_damaged(fmt::format("{}: {}", (root / name).string(), error.message()));
        continue;
      }
      builder.add({.source = source, .name = name, .bytes = bytes, .label = label});
      ++images;
    }
    for (const std::string& folder : listing.folders) add(fmt::format("{}/{}", relative, folder));
  }
};

std::vector<std::string> list_classes(const Path& root, const std::set<Path>& left_out, IndexBuilder& builder) {
  const Listing listing = list(root, left_out, builder);
  for (const std::string& name : listing.files) {
    if (is_present(root / name) || is_image_name(name)) continue;
    refuse("{} is a broken link, and without its class the labels would shift; mend or remove it",
           (root / name).string());
  }
  const auto loose = std::ranges::count_if(listing.files, is_image_name);
  if (listing.folders.empty()) {
    refuse("{} has {} and no subfolder; put the images in a subfolder for each class{}", root.string(),
           count_of(loose, "image"), loose > 0 ? ", as sort-imagenet does for ImageNet's validation set" : "");
  }
  if (loose > 0)
    builder.warn(fmt::format("left out {} in {} itself, outside any class", count_of(loose, "image"), root.string()));
  const auto has = [&](const char* name) { return std::ranges::binary_search(listing.folders, name); };
  if (has("train") && (has("val") || has("valid") || has("validation") || has("test"))) {
    builder.warn(
        fmt::format("the classes in {} look like splits; did you mean {}?", root.string(), (root / "train").string()));
  }
  return listing.folders;
}

}  // namespace

void index_folders(const std::vector<Path>& roots, const std::set<Path>& left_out, IndexBuilder& builder) {
  std::map<std::string, std::vector<std::size_t>> sources_of_class;
  for (std::size_t source = 0; source < roots.size(); ++source) {
    for (const std::string& name : list_classes(roots[source], left_out, builder))
      sources_of_class[name].push_back(source);
  }
  int64_t label = 0;
  for (const auto& [name, sources] : sources_of_class) {
    builder.name_class(label, name);
    for (const std::size_t source : sources) {
      ClassFolder folder{roots[source], left_out, source, label, builder};
      folder.add(name);
      if (folder.images == 0)
        builder.warn(fmt::format("{} has no image, but keeps its label", (roots[source] / name).string()));
    }
    ++label;
  }
}

}  // namespace lockstep
