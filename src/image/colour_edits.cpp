// The edits that change values, and move no pixel.

#include <algorithm>
#include <cmath>
#include <numeric>
#include <vector>

#include "image/pixels.h"
#include "lockstep/image/edits.h"

namespace lockstep::image {
namespace {

constexpr int kLevels = 256;
using Histogram = std::array<int64_t, kLevels>;
using LevelTable = std::array<std::uint8_t, kLevels>;

template <class NewLevel>
LevelTable tabulate(const NewLevel& new_level) {
  LevelTable table{};
  for (int level = 0; level < kLevels; ++level) table[level] = std::clamp<int64_t>(new_level(level), 0, kLevels - 1);
  return table;
}

template <class NewLevel>
void map_levels(const Canvas& canvas, const NewLevel& new_level) {
  const LevelTable table = tabulate(new_level);
  for (std::uint8_t& value : canvas.bytes) value = table[value];
}

/// Maps each channel by table_for(its histogram, its lowest level, its highest), unless it has only one level.
template <class TableFor>
void map_by_histogram(const Canvas& canvas, const TableFor& table_for) {
  const std::span bytes = canvas.bytes;
  const int64_t channels = canvas.channels;
  for (int64_t channel = 0; channel < channels; ++channel) {
    Histogram counts{};
    for (int64_t at = channel; at < std::ssize(bytes); at += channels) ++counts[bytes[at]];
    int lowest = 0;
    int highest = kLevels - 1;
    while (counts[lowest] == 0) ++lowest;
    while (counts[highest] == 0) --highest;
    if (lowest == highest) continue;
    const LevelTable table = table_for(counts, lowest, highest);
    for (int64_t at = channel; at < std::ssize(bytes); at += channels) bytes[at] = table[bytes[at]];
  }
}

/// Image.blend, which computes in f32 and rounds down.
std::uint8_t blend(int from, int to, float factor) {
  const auto level = static_cast<int>(static_cast<float>(from) + factor * static_cast<float>(to - from));
  return static_cast<std::uint8_t>(std::clamp(level, 0, kLevels - 1));
}

/// Moves each value towards its counterpart in `plain`, or away from it for a factor above 1.
void blend_with(const std::vector<std::uint8_t>& plain, std::span<std::uint8_t> bytes, double factor) {
  std::ranges::transform(plain, bytes, bytes.begin(),
                         [narrow = static_cast<float>(factor)](int from, int to) { return blend(from, to, narrow); });
}

/// Turns one pixel's hue by `steps` of 255. Pillow's HSV has 8 bits for each part, and the roundings here are its.
void turn_hue(std::uint8_t* rgb, int steps) {
  const auto [least, value] = std::minmax({rgb[0], rgb[1], rgb[2]});
  if (least == value) return;
  const auto chroma = static_cast<float>(value - least);
  const auto lack = [&, value = value](int channel) {
    return double{static_cast<float>(value - rgb[channel]) / chroma};
  };
  const int top = static_cast<int>(std::find(rgb, rgb + kChannels, value) - rgb);
  const auto sixths = static_cast<float>(2.0 * top + lack((top + 2) % 3) - lack((top + 1) % 3));
  const double circles = sixths / 6.0 + 1;
  const auto hue =
      static_cast<std::uint8_t>(static_cast<int>(static_cast<float>(circles - std::floor(circles)) * 255.0) + steps);
  const auto saturation = static_cast<float>(static_cast<int>(chroma / static_cast<float>(value) * 255.0) / 255.0);

  const int sector = hue * 6 / 255;
  const auto within = static_cast<float>(hue * 6.0 / 255 - sector);
  const auto dimmed = [value = value](double share) {
    return static_cast<std::uint8_t>(std::lround(value * (1 - share)));
  };
  // Within each sixth of the circle one channel is full, one is lowest, and the third rises or falls.
  const int full = (sector + 1) / 2 % 3;
  const bool rises = sector % 2 == 0;
  rgb[full] = value;
  rgb[(full + (rises ? 2 : 1)) % 3] = dimmed(saturation);
  rgb[(full + (rises ? 1 : 2)) % 3] = dimmed(rises ? saturation * (1.0 - within) : saturation * within);
}

}  // namespace

void autocontrast(const Canvas& canvas) {
  map_by_histogram(canvas, [](const Histogram& /*counts*/, int lowest, int highest) {
    const double scale = 255.0 / (highest - lowest);
    return tabulate([&](int level) { return static_cast<int>(level * scale - lowest * scale); });
  });
}

void equalize(const Canvas& canvas) {
  map_by_histogram(canvas, [&](const Histogram& counts, int /*lowest*/, int highest) {
    const int64_t step = (canvas.size.height * canvas.size.width - counts[highest]) / 255;
    Histogram below{};
    std::exclusive_scan(counts.begin(), counts.end(), below.begin(), step / 2);
    return tabulate([&](int level) { return step > 0 ? below[level] / step : level; });
  });
}

void posterize(const Canvas& canvas, int bits) {
  map_levels(canvas, [&](int level) { return level - level % (kLevels >> bits); });
}

void solarize(const Canvas& canvas, double threshold) {
  map_levels(canvas, [&](int level) { return level < threshold ? level : 255 - level; });
}

void brighten_shadows(const Canvas& canvas, int amount) {
  map_levels(canvas, [&](int level) { return level < kLevels / 2 ? level + amount : level; });
}

void adjust_brightness(const Canvas& canvas, double factor) {
  map_levels(canvas, [&](int level) { return blend(0, level, static_cast<float>(factor)); });
}

void adjust_contrast(const Canvas& canvas, double factor) {
  const int64_t pixels = canvas.size.height * canvas.size.width;
  int64_t sum = 0;
  for (int64_t pixel = 0; pixel < pixels; ++pixel)
    sum += canvas.channels == kChannels ? luma(&canvas.bytes[pixel * kChannels]) : canvas.bytes[pixel];
  const auto mean = static_cast<int>((2 * sum + pixels) / (2 * pixels));
  map_levels(canvas, [&](int level) { return blend(mean, level, static_cast<float>(factor)); });
}

void adjust_saturation(const Canvas& canvas, double factor) {
  if (canvas.channels != kChannels) return;
  std::vector<std::uint8_t> grey(canvas.bytes.size());
  for (std::size_t at = 0; at < grey.size(); at += kChannels)
    std::fill_n(&grey[at], kChannels, luma(&canvas.bytes[at]));
  blend_with(grey, canvas.bytes, factor);
}

void adjust_sharpness(const Canvas& canvas, double factor) {
  // Pillow's SMOOTH filter weighs a pixel 5 and its eight neighbours 1 each, and leaves the border as it is.
  std::vector<std::uint8_t> smooth(canvas.bytes.begin(), canvas.bytes.end());
  const int64_t step = canvas.channels;
  const int64_t stride = canvas.row_bytes();
  for (int64_t y = 1; y + 1 < canvas.size.height; ++y) {
    const std::uint8_t* row = canvas.row(y).data();
    std::uint8_t* result = &smooth[y * stride];
    const auto column = [&](int64_t at) { return row[at - stride] + row[at] + row[at + stride]; };
    for (int64_t at = step; at < stride - step; ++at)
      result[at] =
          static_cast<std::uint16_t>(column(at - step) + column(at) + column(at + step) + 4 * row[at] + 6) / 13;
  }
  blend_with(smooth, canvas.bytes, factor);
}

void adjust_hue(const Canvas& canvas, double turn) {
  if (canvas.channels != kChannels) return;
  for (std::size_t at = 0; at < canvas.bytes.size(); at += kChannels)
    turn_hue(&canvas.bytes[at], static_cast<int>(turn * 255));
}

}  // namespace lockstep::image
