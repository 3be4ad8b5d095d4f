#include "lockstep/formats/cifar.h"

#include <iterator>
#include <sstream>

#include "lockstep/core/error.h"
#include "lockstep/core/units.h"
#include "lockstep/formats/pickle.h"

namespace lockstep {
namespace {

constexpr int64_t kCifarPlane = kCifarSide * kCifarSide;
constexpr int64_t kCifarImageBytes = 3 * kCifarPlane;

/// `planes` is the image in planar layout, [3, 32, 32].
void add_cifar_image(std::string_view planes, int64_t label, int classes, CifarImages& images) {
  if (label < 0 || label >= classes) refuse("it is damaged or is not CIFAR-{}: it has the label {}", classes, label);
  images.labels.push_back(label);
  const std::size_t start = images.pixels.size();
  images.pixels.resize(start + kCifarImageBytes);
  for (int64_t at = 0; at < kCifarImageBytes; ++at)
    images.pixels[start + at % kCifarPlane * 3 + at / kCifarPlane] = planes[at];
}

/// A record is a label byte and then the image. In CIFAR-100 a coarse label comes first.
void add_cifar_records(std::string_view file, int classes, CifarImages& images) {
  const int64_t label_bytes = classes == 100 ? 2 : 1;
  const int64_t record = label_bytes + kCifarImageBytes;
  if (file.empty() || std::ssize(file) % record != 0) {
    refuse("it is cut short or is not CIFAR-{}: its {} bytes are not whole records of {}", classes,
           format_count(std::ssize(file)), format_count(record));
  }
  for (; !file.empty(); file.remove_prefix(record)) {
    add_cifar_image(file.substr(label_bytes), static_cast<std::uint8_t>(file[label_bytes - 1]), classes, images);
  }
}

void add_cifar_pickle(std::string_view file, int classes, CifarImages& images) {
  const Pickle batch(file);
  const char* key = classes == 100 ? "fine_labels" : "labels";
  const Pickle::Object* labels = batch.root().find(key);
  const Pickle::Object* pixels = batch.root().find("data");
  const int64_t count = labels != nullptr ? std::ssize(labels->items) : 0;
  if (count == 0 || pixels == nullptr || pixels->items.size() != 2 || pixels->items[1]->integer != kCifarImageBytes ||
      std::ssize(pixels->bytes) != count * kCifarImageBytes) {
    refuse(R"(it is not a batch of CIFAR-{}, with a list of "{}" and a row of {} bytes for each in "data")", classes,
           key, kCifarImageBytes);
  }
  for (int64_t index = 0; index < count; ++index) {
    const Pickle::Object& label = *labels->items[index];
    add_cifar_image(pixels->bytes.substr(index * kCifarImageBytes),
                    label.kind == Pickle::Object::Kind::kInteger ? label.integer : -1, classes, images);
  }
}

}  // namespace

void add_cifar_batch(std::string_view file, CifarEdition edition, int classes, CifarImages& images) {
  (edition == CifarEdition::kBinary ? add_cifar_records : add_cifar_pickle)(file, classes, images);
}

std::vector<std::string> read_cifar_names(std::string_view file, CifarEdition edition, int classes) {
  std::vector<std::string> names;
  if (edition == CifarEdition::kBinary) {
    std::istringstream text{std::string(file.substr(file.starts_with("\xEF\xBB\xBF") ? 3 : 0))};
    if (file.find('\0') == std::string_view::npos) names.assign(std::istream_iterator<std::string>(text), {});
  } else {
    const Pickle meta(file);
    const Pickle::Object* list = meta.root().find(classes == 100 ? "fine_label_names" : "label_names");
    if (list != nullptr && std::ssize(list->items) == classes) {
      for (const Pickle::Object* name : list->items) names.emplace_back(name->bytes);
    }
  }
  if (std::ssize(names) != classes) refuse("it must hold {} words in UTF-8, one for each class", classes);
  return names;
}

}  // namespace lockstep
