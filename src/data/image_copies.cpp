#include "data/image_copies.h"

#include <algorithm>
#include <map>

#include "lockstep/core/activity.h"
#include "lockstep/core/error.h"

namespace lockstep {
namespace {

/// An image that may have a duplicate. Duplicates have the same key, which each round of comparison refines.
struct Suspect {
  std::uint64_t key = 0;
  const ImageCatalogue* catalogue = nullptr;
  int image = 0;

  const messages::ImageIndex& index() const { return catalogue->index(); }
};

/// Calls use(group) for each run of equal keys.
void for_each_group(std::span<const Suspect> sorted, const std::function<void(std::span<const Suspect>)>& use) {
  for (auto first = sorted.begin(); first != sorted.end();) {
    const auto end = std::find_if(first, sorted.end(), [&](const Suspect& other) { return other.key != first->key; });
    use({first, end});
    first = end;
  }
}

/// Returns the images that have a duplicate, sorted by key. With two catalogues, it must be in the other one.
std::vector<Suspect> find_identical(const std::vector<const ImageCatalogue*>& catalogues) {
  std::vector<Suspect> suspects;
  for (const ImageCatalogue* catalogue : catalogues) {
    for (int image = 0; image < catalogue->size(); ++image) suspects.push_back({0, catalogue, image});
  }
  const auto compare_by = [&](const std::function<std::string(const Suspect&)>& feature) {
    std::vector<Suspect> readable;
    for (const Suspect& suspect : suspects) {
      activity::pulse();
      try {
        const std::string text = feature(suspect);
        if (!text.empty())
          readable.push_back({suspect.key * 31 + std::hash<std::string>{}(text), suspect.catalogue, suspect.image});
      } catch (const Error&) {
        continue;  // The error is reported when the image is loaded.
      }
    }
    std::ranges::stable_sort(readable, {}, &Suspect::key);
    suspects.clear();
    for_each_group(readable, [&](std::span<const Suspect> group) {
      if (catalogues.size() == 1 ? group.size() > 1 : group.front().catalogue != group.back().catalogue)
        suspects.insert(suspects.end(), group.begin(), group.end());
    });
  };

  using Format = ImageCatalogue::Format;
  const Format format = catalogues.front()->format();
  // A record's identity is a checksum of its image, and its size includes its other features.
  compare_by([&](const Suspect& one) {
    return std::to_string(format == Format::kTfRecord ? one.index().identity(one.image) : one.index().bytes(one.image));
  });
  // In a set like ImageNet nearly every file size also occurs in another class, so with many suspects only images of
  // the same class are compared.
  constexpr std::size_t kMostReadAcrossClasses = 50'000;
  if (suspects.size() > kMostReadAcrossClasses && format != Format::kTfRecord) {
    compare_by([&](const Suspect& one) {
      const int label = one.index().label(one.image);
      return one.index().class_names_size() > 0 && label >= 0 ? one.index().class_names(label) : std::to_string(label);
    });
  }
  if (format != Format::kTfRecord) compare_by([](const Suspect& one) { return one.catalogue->read_middle(one.image); });
  compare_by([](const Suspect& one) { return one.catalogue->read_encoded(one.image); });
  return suspects;
}

}  // namespace

void mark_copies(ImageCatalogue& images) {
  messages::ImageIndex& index = images.index();
  std::map<int, int> original_of;  // Sorted by image, since the keys' order depends on the standard library.
  for_each_group(find_identical({&images}), [&](std::span<const Suspect> twins) {
    const int original =
        std::ranges::min(twins, {}, [&](const Suspect& twin) { return index.identity(twin.image); }).image;
    for (const Suspect& twin : twins) {
      if (twin.image != original) original_of[twin.image] = original;
    }
  });
  for (const auto& [copy, original] : original_of) {
    index.add_copy(copy);
    index.add_original(original);
  }
}

int64_t count_copies(const ImageCatalogue& train, const ImageCatalogue& eval) {
  return std::ranges::count(find_identical({&train, &eval}), &eval, &Suspect::catalogue);
}

}  // namespace lockstep
