#include <fmt/ranges.h>

#include <array>
#include <cmath>
#include <regex>

#include "lockstep/backend/cuda/target.h"
#include "lockstep/core/error.h"
#include "lockstep/core/units.h"

namespace lockstep::cuda {
namespace {

struct KnownCard {
  const char* key;
  const char* name;
  int compute_capability;
  double gibibytes;  ///< The memory that CUDA reports, rounded down. The driver and error correction take the rest.
};

constexpr std::array kKnownCards{
    KnownCard{"t4", "T4", 75, 14.5},
    KnownCard{"v100", "V100 16GB", 70, 15.5},
    KnownCard{"v100-32gb", "V100 32GB", 70, 31.5},
    KnownCard{"a100-40gb", "A100 40GB", 80, 39},
    KnownCard{"a100", "A100 80GB", 80, 79},
    KnownCard{"l4", "L4", 89, 21.9},
    KnownCard{"l40s", "L40S", 89, 44},
    KnownCard{"h100", "H100 80GB", 90, 79},
    KnownCard{"h200", "H200", 90, 139},
    KnownCard{"b200", "B200", 100, 178},
    KnownCard{"rtx3090", "RTX 3090", 86, 23.5},
    KnownCard{"rtx4090", "RTX 4090", 89, 23.5},
    KnownCard{"rtx5090", "RTX 5090", 120, 31},
};

int64_t bytes_of(double gibibytes) { return std::llround(gibibytes * 1024 * kMebibyte); }

/// "NVIDIA GeForce RTX 4090" and "rtx4090" are both "4090".
std::string bare_name(const std::string& name) {
  return std::regex_replace(in_lower_case(name), std::regex("nvidia|geforce|tesla|rtx|[-_ ]"), "");
}

}  // namespace

Card described_card(const std::string& text) {
  constexpr std::size_t kLongest = 64;
  const std::string bare = bare_name(text.substr(0, kLongest));
  std::vector<const char*> keys;
  for (const auto& [key, name, compute_capability, gibibytes] : kKnownCards) {
    if (bare == bare_name(key) || bare == bare_name(name)) return {name, compute_capability, bytes_of(gibibytes)};
    keys.push_back(key);
  }
  // A card that is known only by its size is taken to be an Ampere that gives a sixteenth of its memory to error
  // correction, as cards with GDDR memory do.
  if (std::smatch size;
      text.size() < kLongest &&
      std::regex_match(text, size, std::regex(R"((\d{1,6}(\.\d+)?) ?([gm])(i?b)?)", std::regex::icase))) {
    const double gibibytes = std::stod(size[1]) / (in_lower_case(size[3]) == "m" ? 1024 : 1);
    Card card{"a card of " + text, 80, bytes_of(gibibytes * 15 / 16)};
    if (card.usable_bytes() > 0) return card;
  }
  refuse("--gpu must be one of {}, or a card's memory above 2 GB with its unit, such as 24GB; got {:.64}",
         fmt::join(keys, ", "), text);
}

}  // namespace lockstep::cuda
