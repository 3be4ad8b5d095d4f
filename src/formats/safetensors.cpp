#include "lockstep/formats/safetensors.h"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <tuple>

#include "lockstep/core/error.h"
#include "lockstep/core/small_floats.h"
#include "lockstep/core/units.h"
#include "lockstep/formats/json_limits.h"

namespace lockstep {
namespace {

using nlohmann::json;

static_assert(std::endian::native == std::endian::little, "safetensors is little-endian, and nothing here swaps bytes");

constexpr std::uint64_t kMaxHeaderBytes = 100'000'000;
/// Each tensor takes about ten JSON values in the header.
constexpr JsonLimits kHeaderLimits{.depth = 8, .values = 2'000'000};
constexpr int64_t kLengthBytes = sizeof(std::uint64_t);

struct StoredType {
  std::string_view name;
  int64_t bits;
  DType dtype = DType::kAbsent;
};

constexpr auto kStoredTypes = std::to_array<StoredType>({{"F32", 32, DType::kF32},
                                                         {"BF16", 16, DType::kBF16},
                                                         {"F16", 16, DType::kF16},
                                                         {"U8", 8, DType::kU8},
                                                         {"I32", 32, DType::kI32},
                                                         {"I64", 64, DType::kI64},
                                                         {"F64", 64},
                                                         {"C64", 64},
                                                         {"U64", 64},
                                                         {"U32", 32},
                                                         {"U16", 16},
                                                         {"I16", 16},
                                                         {"I8", 8},
                                                         {"BOOL", 8},
                                                         {"F8_E5M2", 8},
                                                         {"F8_E4M3", 8},
                                                         {"F8_E8M0", 8},
                                                         {"F6_E2M3", 6},
                                                         {"F6_E3M2", 6},
                                                         {"F4", 4}});

/// A tensor's header entry, with its byte range in the data section.
struct Entry {
  std::string name;
  TensorType type;
  int64_t begin = 0;
  int64_t end = 0;
};

/// Reads a list of non-negative integers. nlohmann's own conversion would round a fraction and wrap a large number.
std::vector<int64_t> counts_at(const json& object, const char* key) {
  const json& list = object.at(key);
  const auto is_count = [](const json& value) { return value.is_number_unsigned() && value.get<int64_t>() >= 0; };
  if (!list.is_array() || !std::all_of(list.begin(), list.end(), is_count)) {
    refuse("its {} must be a list of whole numbers", key);
  }
  return list.get<std::vector<int64_t>>();
}

int64_t count_elements(const std::vector<int64_t>& extents) {
  constexpr int64_t kMaxElements = int64_t{1} << 44;
  if (std::ranges::count(extents, 0) > 0) return 0;
  int64_t elements = 1;
  for (const int64_t extent : extents) {
    if (extent > kMaxElements / elements) refuse("its shape has more elements than any file holds");
    elements *= extent;
  }
  return elements;
}

/// A valid tensor that TensorType cannot describe gets DType::kAbsent, so that it is an error only if it is read.
Entry parse_entry(const std::string& name, const json& description) {
  const auto dtype = description.at("dtype").get<std::string>();
  const auto* stored = std::ranges::find(kStoredTypes, dtype, &StoredType::name);
  if (stored == kStoredTypes.end()) refuse("its type {:.100} is not known", dtype);
  const std::vector<int64_t> extents = counts_at(description, "shape");
  const std::vector<int64_t> offsets = counts_at(description, "data_offsets");
  if (offsets.size() != 2) refuse("its data_offsets must be two numbers, got {}", offsets.size());

  Entry entry{name, {}, offsets[0], offsets[1]};
  const int64_t elements = count_elements(extents);
  if (const int64_t bits = elements * stored->bits; bits % 8 != 0 || bits / 8 != entry.end - entry.begin) {
    refuse("{} elements of {} cannot lie at bytes {} to {}", format_count(elements), dtype, entry.begin, entry.end);
  }
  if (elements == 0 || extents.size() > Shape::kMaxRank) return entry;
  entry.type.dtype = stored->dtype;
  for (const int64_t extent : extents) entry.type.shape = entry.type.shape.appended(extent);
  return entry;
}

std::vector<Entry> parse_header(const std::string& text) {
  check_json_limits(text, kHeaderLimits);
  std::vector<Entry> entries;
  try {
    const json header = json::parse(text);
    if (!header.is_object()) refuse("its header must be a JSON object");
    for (const auto& item : header.items()) {
      if (item.key() == "__metadata__") continue;
      entries.push_back(at_place(item.key().substr(0, 300), [&] { return parse_entry(item.key(), item.value()); }));
    }
  } catch (const json::exception& error) {
    refuse("{:.300}", without_library_code(error.what()));
  }
  return entries;
}

/// Checks that each data byte belongs to exactly one tensor, which also bounds the tensors' total size by the file's.
void check_layout(std::vector<Entry>& entries, int64_t data_bytes) {
  std::ranges::sort(entries, {}, [](const Entry& entry) { return std::tie(entry.begin, entry.end); });
  int64_t end = 0;
  for (const Entry& entry : entries) {
    if (entry.begin != end) {
      refuse("{:.300} must begin at byte {} of the data, with no gap or overlap, got {}", entry.name, end, entry.begin);
    }
    end = entry.end;
  }
  if (end != data_bytes) {
    refuse("its tensors take {} bytes, and it holds {}", format_count(end), format_count(data_bytes));
  }
}

int64_t find_data_start(const File& file) {
  if (file.size() < kLengthBytes) refuse("it has only {}", count_of(file.size(), "byte"));
  std::uint64_t header_bytes = 0;
  file.read(0, std::as_writable_bytes(std::span(&header_bytes, 1)));
  if (const auto most = std::min<std::uint64_t>(kMaxHeaderBytes, file.size() - kLengthBytes); header_bytes > most) {
    refuse("it claims a header of {} bytes, and may have {} at most", header_bytes, most);
  }
  return kLengthBytes + static_cast<int64_t>(header_bytes);
}

std::uint16_t to_half(float value) {
  const Float16 half = Float16::of(value);
  if (!std::isfinite(to_float(half))) refuse("{} is beyond the range of f16; use bf16 or f32", value);
  return half.bits;
}

}  // namespace

std::vector<std::byte> store_floats(std::span<const float> values, DType dtype) {
  std::vector<std::uint16_t> halves(dtype == DType::kF32 ? 0 : values.size());
  for (std::size_t at = 0; at < halves.size(); ++at) {
    halves[at] = dtype == DType::kF16 ? to_half(values[at]) : to_bfloat16(values[at]).bits;
  }
  const std::span bytes = dtype == DType::kF32 ? std::as_bytes(values) : std::as_bytes(std::span(halves));
  return {bytes.begin(), bytes.end()};
}

std::string safetensors_header(const TensorTypes& tensors, const std::map<std::string, std::string>& metadata) {
  json header = json::object();
  if (!metadata.empty()) header["__metadata__"] = metadata;
  int64_t offset = 0;
  for (const auto& [name, type] : tensors) {
    header[name] = {{"dtype", std::ranges::find(kStoredTypes, type.dtype, &StoredType::dtype)->name},
                    {"shape", std::vector(type.shape.begin(), type.shape.end())},
                    {"data_offsets", {offset, offset + type.bytes()}}};
    offset += type.bytes();
  }
  std::string text = header.dump(-1, ' ', false, json::error_handler_t::replace);
  text.resize(round_up(std::ssize(text), kLengthBytes), ' ');  // Aligns the data, for readers that map the file.
  const auto length = std::bit_cast<std::array<char, kLengthBytes>>(std::uint64_t{text.size()});
  return std::string(length.begin(), length.end()) + text;
}

SafetensorsReader::SafetensorsReader(File file) : file_(std::move(file)) {
  refuse_lfs_pointer(file_.path(), file_.read_text(0, std::min<int64_t>(file_.size(), 64)));
  try {
    const int64_t data_start = find_data_start(file_);
    std::vector<Entry> entries = parse_header(file_.read_text(kLengthBytes, data_start - kLengthBytes));
    check_layout(entries, file_.size() - data_start);
    for (const Entry& entry : entries) {
      tensors_[entry.name] = entry.type;
      starts_[entry.name] = data_start + entry.begin;
    }
  } catch (const Error& error) {
    refuse("{} is cut short, damaged or not a safetensors file: {}; download or copy it again", file_.path().string(),
           error.what());
  }
}

void SafetensorsReader::read(const std::string& name, int64_t offset, std::span<std::byte> destination) const {
  file_.read(starts_.at(name) + offset, destination);
}

std::vector<float> SafetensorsReader::read_floats(const std::string& name) const {
  const TensorType& type = tensors_.at(name);
  if (!is_floating(type.dtype) && type.dtype != DType::kF16) {
    refuse("{}: {} must hold numbers in f32, f16 or bf16, got {}; convert it and save it again", file_.path().string(),
           name, type.present() ? to_string(type) : "a type or shape that Lockstep does not read");
  }
  std::vector<float> values(type.shape.elements());
  if (type.dtype == DType::kF32) {
    read(name, 0, std::as_writable_bytes(std::span(values)));
    return values;
  }
  std::vector<std::uint16_t> halves(values.size());
  read(name, 0, std::as_writable_bytes(std::span(halves)));
  std::ranges::transform(halves, values.begin(), [&](std::uint16_t bits) {
    return type.dtype == DType::kF16 ? to_float(Float16{bits}) : to_float(BFloat16{bits});
  });
  return values;
}

}  // namespace lockstep
