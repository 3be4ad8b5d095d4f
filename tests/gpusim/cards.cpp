#include "gpusim/cards.h"

#include <fmt/core.h>

#include <cstring>
#include <sstream>
#include <vector>

#include "gpusim/device.h"
#include "gpusim/errors.h"
#include "gpusim/settings.h"

namespace gpusim {
namespace {

thread_local int current_ordinal = 0;

/// As in CUDA, the list ends at the first entry that names no device.
std::vector<int> visible_cards() {
  const int count = number_setting("GPUSIM_DEVICES", 2);
  std::string all;
  for (int card = 0; card < count; ++card) all += fmt::format("{},", card);
  std::istringstream list(text_setting("CUDA_VISIBLE_DEVICES", all.c_str()));
  std::vector<int> cards;
  for (int card = 0; list >> card && card >= 0 && card < count; list.ignore()) cards.push_back(card);
  return cards;
}

cudaError_t check_ordinal(int ordinal) {
  if (visible_cards().empty()) return refuse(cudaErrorNoDevice, "");
  if (ordinal >= 0 && ordinal < std::ssize(visible_cards())) return cudaSuccess;
  return refuse(cudaErrorInvalidDevice, fmt::format("there is no device {}", ordinal));
}

}  // namespace

int current_card() { return visible_cards().at(current_ordinal); }

std::size_t card_memory_bytes() { return static_cast<std::size_t>(number_setting("GPUSIM_MEMORY_MIB", 4096)) << 20; }

int compute_capability() { return number_setting("GPUSIM_COMPUTE_CAPABILITY", 90); }

}  // namespace gpusim

using namespace gpusim;

cudaError_t cudaDriverGetVersion(int* version) { return cudaRuntimeGetVersion(version); }

cudaError_t cudaRuntimeGetVersion(int* version) {
  *version = CUDART_VERSION;
  return cudaSuccess;
}

cudaError_t cudaGetDeviceCount(int* count) {
  if (const cudaError_t error = check_ordinal(0)) return error;
  *count = static_cast<int>(visible_cards().size());
  return cudaSuccess;
}

cudaError_t cudaSetDevice(int ordinal) {
  if (const cudaError_t error = check_ordinal(ordinal)) return error;
  current_ordinal = ordinal;
  return cudaSuccess;
}

cudaError_t cudaGetDevice(int* ordinal) {
  *ordinal = current_ordinal;
  return check_ordinal(current_ordinal);
}

cudaError_t cudaGetDeviceProperties(cudaDeviceProp* properties, int ordinal) {
  if (const cudaError_t error = check_ordinal(ordinal)) return error;
  const int card = visible_cards()[ordinal];
  *properties = {};
  text_setting("GPUSIM_NAME", "simulated device").copy(properties->name, sizeof(properties->name) - 1);
  std::memset(properties->uuid.bytes, 0xA0 + card, sizeof(properties->uuid.bytes));
  properties->pciBusID = 1 + card;
  properties->totalGlobalMem = card_memory_bytes();
  properties->major = compute_capability() / 10;
  properties->minor = compute_capability() % 10;
  properties->multiProcessorCount = 132;
  properties->warpSize = 32;
  properties->maxThreadsPerBlock = 1024;
  properties->maxThreadsPerMultiProcessor = 2048;
  return cudaSuccess;
}

cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr attribute, int ordinal) {
  cudaDeviceProp properties;
  if (const cudaError_t error = cudaGetDeviceProperties(&properties, ordinal)) return error;
  const auto answer = [&](int number) {
    *value = number;
    return cudaSuccess;
  };
  switch (attribute) {
    case cudaDevAttrComputeCapabilityMajor:
      return answer(properties.major);
    case cudaDevAttrComputeCapabilityMinor:
      return answer(properties.minor);
    case cudaDevAttrMultiProcessorCount:
      return answer(properties.multiProcessorCount);
    case cudaDevAttrMemoryClockRate:
      return answer(1'000'000);
    case cudaDevAttrGlobalMemoryBusWidth:
      return answer(128);
    default:
      return refuse(cudaErrorNotSupported, fmt::format("attribute {} is not simulated", static_cast<int>(attribute)));
  }
}
