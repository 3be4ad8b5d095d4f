#include "lockstep/data/sample.h"

#include <algorithm>
#include <string_view>

#include "lockstep/core/error.h"

namespace lockstep {

SampleLayout SampleLayout::of_image(const Shape& image) {
  return {{{field::kImage, {DType::kU8, image}}, {field::kLabels, i32({}), /*holds_labels=*/true}}};
}

SampleLayout SampleLayout::of_tokens(int64_t length) {
  return {{{field::kTokens, i32({length})}, {field::kLabels, i32({length}), /*holds_labels=*/true}}};
}

bool SampleLayout::has(std::string_view name) const { return std::ranges::count(fields, name, &Field::name) > 0; }

std::size_t SampleLayout::index_of(std::string_view name) const {
  const auto found = std::ranges::find(fields, name, &Field::name);
  if (found == fields.end()) fail("a sample has no field {}", name);
  return found - fields.begin();
}

int64_t SampleLayout::bytes() const {
  int64_t bytes = 0;
  for (const Field& each : fields) bytes += each.type.bytes();
  return bytes;
}

std::size_t SampleLayout::length_bucket_for(int64_t length) const {
  return std::ranges::lower_bound(shorter_lengths, length) - shorter_lengths.begin();
}

SampleLayout SampleLayout::of_length_bucket(std::size_t bucket) const {
  SampleLayout layout{fields};
  if (bucket == shorter_lengths.size()) return layout;
  for (Field& each : layout.fields) {
    if (each.type.shape.rank() == 1) each.type.shape = {shorter_lengths[bucket]};
  }
  return layout;
}

// Each bucket has its own programs, which take time to plan. So neighbours are merged, the cheapest first.
std::vector<int64_t> fit_length_buckets(std::vector<int64_t> lengths) {
  constexpr double kMostPadding = 0.06;
  struct Bucket {
    int64_t length;
    int64_t samples;
  };
  std::ranges::sort(lengths, std::greater{});
  std::vector<Bucket> buckets;  // The longest first.
  int64_t budget = 0;
  for (const int64_t length : lengths) budget += length;
  budget = static_cast<int64_t>(kMostPadding * static_cast<double>(budget));
  for (const int64_t length : lengths) {
    // Lengths within 1% start out together, which bounds the number of buckets.
    if (buckets.empty() || 101 * length < 100 * buckets.back().length) buckets.push_back({length, 0});
    ++buckets.back().samples;
    budget -= buckets.back().length - length;
  }
  while (buckets.size() > 1) {
    const auto cost = [&](std::size_t at) {
      return (buckets[at - 1].length - buckets[at].length) * buckets[at].samples;
    };
    std::size_t cheapest = 1;
    for (std::size_t at = 2; at < buckets.size(); ++at) cheapest = cost(at) < cost(cheapest) ? at : cheapest;
    budget -= cost(cheapest);
    if (budget < 0) break;
    buckets[cheapest - 1].samples += buckets[cheapest].samples;
    buckets.erase(buckets.begin() + static_cast<std::ptrdiff_t>(cheapest));
  }
  std::vector<int64_t> ascending(buckets.size());
  std::ranges::transform(buckets, ascending.rbegin(), &Bucket::length);
  return ascending;
}

SampleLayout layout_with_length_buckets(int64_t longest) {
  SampleLayout layout = SampleLayout::of_tokens(longest);
  // 8, 12, 16, 24, 32, 48 and so on: padding takes about a sixth of the work.
  for (int64_t power = 8; power < longest; power *= 2) {
    layout.shorter_lengths.push_back(power);
    if (power + power / 2 < longest) layout.shorter_lengths.push_back(power + power / 2);
  }
  return layout;
}

SampleLayout layout_of_labeled_texts(int64_t longest) {
  SampleLayout layout = layout_with_length_buckets(longest);
  layout.fields[layout.index_of(field::kLabels)].type = i32({});
  return layout;
}

std::span<std::byte> Sample::bytes(std::string_view name) const {
  return buffer_->bytes(buffer_->layout().index_of(name), row_);
}

const SampleLayout& Sample::layout() const { return buffer_->layout(); }

void Sample::put_tokens(std::string_view name, std::span<const std::int32_t> tokens) const {
  const std::span<std::int32_t> row = get<std::int32_t>(name);
  std::fill(std::ranges::copy(tokens, row.begin()).out, row.end(), kNoLabel);
}

void SampleBuffer::resize(SampleLayout layout, int64_t rows) {
  layout_ = std::move(layout);
  fields_.resize(layout_.fields.size());
  for (std::size_t index = 0; index < fields_.size(); ++index)
    fields_[index].resize(rows * layout_.fields[index].type.bytes());
}

void SampleBuffer::copy_row(int64_t from, int64_t to) {
  for (std::size_t index = 0; index < fields_.size(); ++index)
    std::ranges::copy(bytes(index, from), bytes(index, to).begin());
}

void SampleBuffer::pad_row(int64_t row) {
  static_assert(kNoLabel == -1);
  for (std::size_t index = 0; index < fields_.size(); ++index) {
    std::ranges::fill(bytes(index, row), layout_.fields[index].holds_labels ? std::byte{0xFF} : std::byte{0});
  }
}

std::span<std::byte> SampleBuffer::bytes(std::size_t field, int64_t row) {
  const int64_t width = layout_.fields[field].type.bytes();
  return std::span(fields_[field]).subspan(row * width, width);
}

}  // namespace lockstep
