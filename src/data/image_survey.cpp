#include "data/image_survey.h"

#include <algorithm>

#include "lockstep/core/activity.h"
#include "lockstep/core/error.h"
#include "lockstep/data/order.h"

namespace lockstep {

std::optional<image::Size> ImageSurvey::common_size(int64_t longest_side) const {
  if (sizes.empty()) return {};
  std::vector<int64_t> sides;
  sides.reserve(sizes.size());
  for (const image::Size& size : sizes) sides.push_back(std::min(size.height, size.width));
  std::ranges::sort(sides);
  const int64_t median = sides[sides.size() / 2];
  const bool are_alike = std::ranges::count(sizes, sizes.front()) == std::ssize(sizes);
  const image::Size common = are_alike ? sizes.front() : image::Size{median, median};
  return std::max(common.height, common.width) <= longest_side ? std::optional(common) : std::nullopt;
}

ImageSurvey survey_images(int64_t count, const std::function<std::string(int64_t)>& read, bool finds_white_level,
                          DecodingMemory& memory) {
  constexpr int64_t kMostLooks = 256;
  constexpr int64_t kMostBytesAndPixels = 256 * kMebibyte;
  ImageSurvey survey;
  int64_t cost = 0;
  for (int64_t look = 0; look < std::min(count, kMostLooks) && cost < kMostBytesAndPixels; ++look) {
    activity::pulse();
    try {
      const std::string encoded = read(sample_at(look, count, /*seed=*/0));
      cost += std::ssize(encoded);
      const image::Header header = image::measure(std::as_bytes(std::span(encoded)));
      cost += header.size.height * header.size.width;
      memory.expect(std::ssize(encoded), header.memory_bytes);
      survey.sizes.push_back(header.size);
      if (!header.has_16_bits || !finds_white_level || survey.white_level == image::kFullWhiteLevel) continue;
      survey.white_level =
          std::max(survey.white_level.value_or(0), image::white_level(std::as_bytes(std::span(encoded))));
    } catch (const Error&) {
      continue;  // The error is reported when the image is loaded.
    }
  }
  return survey;
}

}  // namespace lockstep
