#include "backend/cuda/rates.h"

#include <array>
#include <cctype>

namespace lockstep::cuda {
namespace {

struct NamedRates {
  std::string_view name;
  Rates rates;
};

/// The first entry whose name is a word of the card's name applies.
constexpr std::array kRates{
    NamedRates{"H100 PCIe", {756e12, 51e12, 2000e9}},
    NamedRates{"H100 NVL", {835e12, 60e12, 3900e9}},
    NamedRates{"H200 NVL", {835e12, 60e12, 4800e9}},
    NamedRates{"H100", {989e12, 67e12, 3350e9}},
    NamedRates{"H200", {989e12, 67e12, 4800e9}},
    NamedRates{"B200", {2250e12, 75e12, 8000e9}},
    NamedRates{"A100 40GB", {312e12, 19.5e12, 1555e9}},
    NamedRates{"A100-SXM4-40GB", {312e12, 19.5e12, 1555e9}},
    NamedRates{"A100-PCIE-40GB", {312e12, 19.5e12, 1555e9}},
    NamedRates{"A100", {312e12, 19.5e12, 2039e9}},
    NamedRates{"L40S", {362e12, 91.6e12, 864e9}},
    NamedRates{"L4", {121e12, 30.3e12, 300e9}},
    NamedRates{"T4", {65e12, 8.1e12, 320e9}},
    NamedRates{"V100", {125e12, 15.7e12, 900e9}},
    NamedRates{"RTX 3090", {71e12, 35.6e12, 936e9}},
    NamedRates{"RTX 4090", {165e12, 82.6e12, 1008e9}},
    NamedRates{"RTX 5090", {209e12, 104.8e12, 1792e9}},
};

bool has_word(const std::string& text, std::string_view word) {
  const std::size_t at = text.find(word);
  return at != std::string::npos && std::isalnum(static_cast<unsigned char>(text[at + word.size()])) == 0;
}

}  // namespace

std::optional<Rates> rates_of(const Card& card) {
  if (has_word(card.name, "MIG") || has_word(card.name, "Laptop")) return {};
  for (const auto& [name, rates] : kRates) {
    if (has_word(card.name, name)) return rates;
  }
  return {};
}

}  // namespace lockstep::cuda
