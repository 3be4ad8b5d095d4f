#pragma once

#include "support/files.h"

/// One small set of labelled pictures, in each of the forms in which users keep them.
namespace lockstep::test {

/// Noise that depends on `seed`, and is stronger in the channel `seed % 3`.
std::string png_bytes(int height, int width, int seed);
/// One row of 16-bit grey.
std::string deep_png_bytes(const std::vector<std::uint16_t>& levels);

struct Picture {
  std::string name;  ///< "ant/003"
  int label = 0;
  std::string bytes;
};

/// In the classes ant, bee and cat, sorted by name. Their sizes vary.
std::vector<Picture> pictures(int per_class);

void write_image_folder(const ScratchFolder& scratch, const std::string& folder, const std::vector<Picture>& pictures);

using Members = std::vector<std::pair<std::string, std::string>>;
std::string tar_bytes(const Members& members);
Members webdataset_members(const std::vector<Picture>& pictures);

/// With ImageNet's feature names.
std::string tfrecord_bytes(const std::vector<Picture>& pictures, int first_label = 1,
                           const std::string& label_key = "image/class/label");

}  // namespace lockstep::test
