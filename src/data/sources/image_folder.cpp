// Images in a folder that has a subfolder for each class.

#include "data/image_files.h"
#include "lockstep/core/error.h"

namespace lockstep::sources::image_folder {
namespace {

namespace fs = std::filesystem;

class ImageFolder final : public ImageFileSource {
 public:
  ImageFolder(Keys& keys, const SourceContext& context)
      : ImageFileSource(keys, context, ImageFilesConfig::Format::kFolder, "a folder with a subfolder for each class") {}
};

bool has_an_image(const Path& folder) {
  constexpr int kMostLooks = 100;
  std::error_code shown_when_read;
  int looks = 0;
  for (const Path& file : fs::directory_iterator(folder, shown_when_read)) {
    if (is_image_name(file.filename().string())) return true;
    if (++looks == kMostLooks) break;
  }
  return false;
}

SourceType::Match match(const Path& path) {
  using enum SourceType::Match;
  if (!fs::is_directory(path)) {
    if (!is_image_name(path.filename().string())) return kNo;
    refuse("{} is one image, and has no label; name a folder of classes, or use `lockstep predict`", path.string());
  }
  std::error_code shown_when_read;
  bool has_folders = false;
  bool has_shards = false;
  for (const auto& entry : fs::directory_iterator(path, shown_when_read)) {
    const bool is_folder = entry.is_directory(shown_when_read);
    if (is_folder && has_an_image(entry)) return kCertain;
    has_folders |= is_folder;
    has_shards |= entry.path().extension() == ".tar" || entry.path().extension().string().starts_with(".tfrecord");
  }
  if (has_shards && !has_folders) refuse("{} holds shards; name them, as in {}", path.string(), (path / "*").string());
  return has_an_image(path) ? kCertain : kPossible;
}

}  // namespace

SourceType type() {
  return {.name = "image_folder",
          .holds = "images",
          .kinds = {ModelKind::kImageClassifier},
          .read = SourceType::make<ImageFolder>,
          .match = match};
}

}  // namespace lockstep::sources::image_folder
