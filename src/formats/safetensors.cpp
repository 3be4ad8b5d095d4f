#include "lockstep/formats/safetensors.h"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>

#include "lockstep/core/bfloat16.h"
#include "lockstep/core/error.h"

namespace lockstep {
namespace {

using nlohmann::json;

static_assert(std::endian::native == std::endian::little, "safetensors is little-endian, and nothing here swaps bytes");

constexpr std::uint64_t kMaxHeaderBytes = 100'000'000;
constexpr int64_t kLengthBytes = sizeof(std::uint64_t);

using DTypeName = std::pair<DType, std::string_view>;
constexpr std::array<DTypeName, 6> kDTypeNames{{{DType::kF32, "F32"},
                                                {DType::kBF16, "BF16"},
                                                {DType::kF16, "F16"},
                                                {DType::kU8, "U8"},
                                                {DType::kI32, "I32"},
                                                {DType::kI64, "I64"}}};

TensorType parse_type(const json& entry) {
  const auto name = entry.at("dtype").get<std::string>();
  const auto* known = std::ranges::find(kDTypeNames, name, &DTypeName::second);
  if (known == kDTypeNames.end()) refuse("its type {} is not supported", name);
  TensorType type{known->first, {}};
  for (const json& extent : entry.at("shape")) type.shape = type.shape.appended(extent.get<int64_t>());
  return type;
}

float from_half(std::uint16_t bits) {
  const auto exponent = static_cast<int>(bits >> 10U & 31U);
  const auto fraction = static_cast<float>(bits & 1023U);
  float magnitude = exponent == 0 ? std::ldexp(fraction, -24) : std::ldexp(fraction + 1024, exponent - 25);
  if (exponent == 31) magnitude = fraction == 0 ? INFINITY : NAN;
  return bits >> 15U != 0 ? -magnitude : magnitude;
}

}  // namespace

std::string safetensors_header(const TensorTypes& tensors, const std::map<std::string, std::string>& metadata) {
  json header = json::object();
  if (!metadata.empty()) header["__metadata__"] = metadata;
  int64_t offset = 0;
  for (const auto& [name, type] : tensors) {
    header[name] = {{"dtype", std::ranges::find(kDTypeNames, type.dtype, &DTypeName::first)->second},
                    {"shape", std::vector(type.shape.begin(), type.shape.end())},
                    {"data_offsets", {offset, offset + type.bytes()}}};
    offset += type.bytes();
  }
  std::string text = header.dump(-1, ' ', false, json::error_handler_t::replace);
  text.resize(round_up(std::ssize(text), kLengthBytes), ' ');  // Aligns the data, for readers that map the file.
  const auto length = std::bit_cast<std::array<char, kLengthBytes>>(std::uint64_t{text.size()});
  return std::string(length.begin(), length.end()) + text;
}

SafetensorsReader::SafetensorsReader(const std::filesystem::path& path) : file_(File::open(path)) {
  std::uint64_t header_bytes = 0;
  file_.read(0, std::as_writable_bytes(std::span(&header_bytes, 1)));
  if (header_bytes > std::min<std::uint64_t>(kMaxHeaderBytes, file_.size() - kLengthBytes)) {
    refuse("{} is cut short or is not a safetensors file: it claims a header of {} bytes", path.string(), header_bytes);
  }
  const int64_t data_start = kLengthBytes + static_cast<int64_t>(header_bytes);
  const int64_t data_bytes = file_.size() - data_start;

  try {
    const json header = json::parse(file_.read_text(kLengthBytes, data_start - kLengthBytes));
    for (const auto& item : header.items()) {
      if (item.key() == "__metadata__") continue;
      at_place(path.string() + ": " + item.key(), [&] {
        const TensorType type = parse_type(item.value());
        const auto [begin, end] = item.value().at("data_offsets").get<std::array<int64_t, 2>>();
        if (begin < 0 || begin > end || end > data_bytes || end - begin != type.bytes()) {
          refuse("{} cannot lie at bytes {} to {} of {}; the file is cut short or damaged", to_string(type), begin, end,
                 data_bytes);
        }
        tensors_[item.key()] = type;
        starts_[item.key()] = data_start + begin;
      });
    }
  } catch (const json::exception& error) {
    refuse("{} is damaged or is not a safetensors file: {}", path.string(), error.what());
  }
}

void SafetensorsReader::read(const std::string& name, int64_t offset, std::span<std::byte> destination) const {
  file_.read(starts_.at(name) + offset, destination);
}

std::vector<float> SafetensorsReader::read_floats(const std::string& name) const {
  const TensorType& type = tensors_.at(name);
  if (!is_floating(type.dtype) && type.dtype != DType::kF16) {
    refuse("{}: {} must hold floating-point numbers, got {}", file_.path().string(), name, to_string(type));
  }
  std::vector<float> values(type.shape.elements());
  if (type.dtype == DType::kF32) {
    read(name, 0, std::as_writable_bytes(std::span(values)));
    return values;
  }
  std::vector<std::uint16_t> halves(values.size());
  read(name, 0, std::as_writable_bytes(std::span(halves)));
  std::ranges::transform(halves, values.begin(), [&](std::uint16_t bits) {
    return type.dtype == DType::kF16 ? from_half(bits) : to_float(BFloat16{bits});
  });
  return values;
}

}  // namespace lockstep
