// WebDataset's tar files, and TensorFlow's records.

#include <algorithm>
#include <sstream>

#include "data/image_index.h"
#include "data/index_builder.h"
#include "lockstep/core/error.h"
#include "lockstep/core/units.h"
#include "lockstep/formats/json_limits.h"
#include "lockstep/formats/tar.h"
#include "lockstep/formats/tfrecord.h"

namespace lockstep {
namespace {

/// The tar members whose paths are equal up to the first dot of the file name.
struct TarSample {
  std::vector<TarMember> images;
  std::vector<TarMember> labels;
  std::optional<TarMember> description;  ///< KEY.json
};

bool is_hidden_member(const Path& name) {
  return std::ranges::any_of(name, [](const Path& part) { return part != "." && is_hidden_name(part.native()); });
}

int64_t read_label(const File& shard, const TarMember& member) {
  constexpr int64_t kLongest = 64;
  std::istringstream text(member.bytes <= kLongest ? shard.read_text(member.offset, member.bytes) : "");
  if (text.view().starts_with("\xEF\xBB\xBF")) text.ignore(3);
  int64_t label = -1;
  if (std::string rest; !(text >> label) || text >> rest || label < 0 || label >= kMaxClasses) {
    refuse("{}: {} must hold a class's number, from 0 to {}, as text", shard.path().string(), member.name,
           kMaxClasses - 1);
  }
  return label;
}

std::optional<std::vector<std::string>> read_described_labels(const File& shard, const TarMember& member,
                                                              const LabelColumns& columns) {
  return at_place(fmt::format("{}: {}", shard.path().string(), member.name), [&] {
    const std::string text = member.bytes <= kMebibyte ? shard.read_text(member.offset, member.bytes) : "";
    check_json_limits(text, {.depth = 64, .values = 50'000});
    const auto record = nlohmann::ordered_json::parse(text, nullptr, /*allow_exceptions=*/false);
    if (!record.is_object()) refuse("it must be a JSON object in {{ }} of at most 1 MiB, with the label");
    return labels_in(record, columns);
  });
}

}  // namespace

void index_tar(const Path& shard, std::size_t source, IndexBuilder& builder) {
  const File file = File::open(shard);
  // WebDataset wants a sample's members side by side, but plain `tar` packs them in any order.
  std::map<std::string, TarSample> samples;
  for_each_tar_member(file, [&](const TarMember& member) {
    if (is_hidden_member(member.name)) return;
    const std::string key = member.name.substr(0, member.name.find('.', member.name.rfind('/') + 1));
    if (member.name.ends_with(".cls")) samples[key].labels.push_back(member);
    if (member.name == key + ".json") samples[key].description = member;
    if (is_image_name(member.name) && builder.accepts(member.name, shard)) samples[key].images.push_back(member);
  });
  const auto lacks_image = [](const auto& entry) { return entry.second.images.empty(); };
  if (const auto first = std::ranges::find_if(samples, lacks_image); first != samples.end()) {
    builder.warn(fmt::format("left out {} of {} with no image that Lockstep reads, such as {}",
                             count_of(std::ranges::count_if(samples, lacks_image), "sample"), shard.string(),
                             first->first));
  }
  const LabelColumns& columns = builder.config().label_columns;
  if (columns.names.size() > 1) builder.declare_classes(columns.names);
  for (const auto& [key, sample] : samples) {
    if (sample.images.empty()) continue;
    const TarMember& image = sample.images.front();
    // The label is KEY.cls, not KEY.coarse.cls. Failing that, it is the image's name with the extension .cls.
    auto label = std::ranges::find(sample.labels, key + ".cls", &TarMember::name);
    if (label == sample.labels.end()) {
      label = std::ranges::find(sample.labels, Path(image.name).replace_extension(".cls").string(), &TarMember::name);
    }
    const bool is_described = sample.description && (label == sample.labels.end() || !columns.names.empty());
    if (label == sample.labels.end() && !is_described) {
      refuse("{0}: {1} has no label; add {2}.cls, with its class's number, or {2}.json", shard.string(), image.name,
             key);
    }
    if (sample.images.size() > 1) {
      refuse("{}: {} and {} belong to one sample, which ends at the first dot; rename one", shard.string(), image.name,
             sample.images[1].name);
    }
    if (is_described) {
      builder.add({source, image.name, image.offset, image.bytes},
                  read_described_labels(file, *sample.description, columns));
    } else {
      builder.add({source, image.name, image.offset, image.bytes, read_label(file, *label)});
    }
  }
}

void index_tfrecord(const Path& shard, std::size_t source, IndexBuilder& builder) {
  const File file = File::open(shard);
  for (int64_t offset = 0, end = file.size(), bytes = 0; offset < end; offset += bytes) {
    bytes = tfrecord_bytes_at(file, offset, kMaxImageFileBytes - kTfRecordFrameBytes);
    const std::string record = file.read_text(offset, bytes);
    const std::string place = fmt::format("{}: the record at byte {}", shard.string(), offset);
    ImageExample example;
    try {
      example = parse_image_example(record);
    } catch (const Error& error) {
      builder.add_damaged(fmt::format("{}: {}", place, error.what()));
      continue;
    }
    if (!example.encoded || !example.label) {
      refuse("{} must have the features image/encoded and image/class/label, or image and label", place);
    }
    if (*example.label < 0 || *example.label >= kMaxClasses) {
      refuse("{} has the label {}; labels must be from 0 to {}", place, *example.label, kMaxClasses - 1);
    }
    if (example.counts_from_zero) builder.count_from_zero();
    constexpr int64_t kMaxNamedClasses = 100'000;
    if (!example.class_name.empty() && *example.label < kMaxNamedClasses)
      builder.name_class(*example.label, example.class_name);
    builder.add({source, "", offset, bytes, *example.label, masked_crc32c(*example.encoded)});
  }
}

}  // namespace lockstep
