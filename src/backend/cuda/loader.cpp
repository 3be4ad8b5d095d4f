#include "lockstep/backend/cuda/loader.h"

#include <dlfcn.h>
#include <fmt/format.h>

#include <algorithm>
#include <cstdlib>
#include <fstream>

#include "lockstep/cluster/cluster.h"
#include "lockstep/core/activity.h"
#include "lockstep/core/units.h"

namespace lockstep::cuda {
namespace {

namespace fs = std::filesystem;

constexpr const char* kModuleVariable = "LOCKSTEP_CUDA_MODULE";

std::string environment(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

/// It is never unloaded: NVIDIA's libraries leave threads and exit handlers behind.
const Module& load_module() {
  const fs::path path = module_path();
  if (environment(kModuleVariable).empty() && !fs::exists(path)) {
    refuse("this build has no CUDA backend: there is no liblockstep_cuda.so in {}; run `scripts/build --cuda`",
           path.parent_path().string());
  }
  void* library = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) {
    refuse("the CUDA backend cannot be loaded: {}; install that library, or add its folder to LD_LIBRARY_PATH",
           dlerror());
  }
  const auto entry = reinterpret_cast<decltype(&lockstep_cuda_module)>(dlsym(library, "lockstep_cuda_module"));
  const Module* module = entry != nullptr ? entry(LOCKSTEP_BUILD_ID) : nullptr;
  if (module == nullptr) refuse("{} belongs to another build of Lockstep; run `scripts/build --cuda`", path.string());
  return *module;
}

std::string first_word(const fs::path& file) {
  std::string word;
  std::ifstream(file) >> word;
  return word;
}

bool any_entry(const fs::path& folder, bool (*matches)(const fs::path&)) {
  std::error_code ignored;
  return std::any_of(fs::directory_iterator(folder, ignored), {}, matches);
}

/// Usable or not.
bool card_is_present(const fs::path& root) {
  const auto is_device_file = [](const fs::path& file) {
    const std::string name = file.filename();
    return name.starts_with("nvidia") && name.find_first_of("0123456789") == std::size("nvidia") - 1;
  };
  // A card with no driver has no device file. Class 03 is that of display controllers.
  const auto is_on_the_bus = [](const fs::path& device) {
    return first_word(device / "vendor") == "0x10de" && first_word(device / "class").starts_with("0x03");
  };
  return any_entry(root / "dev", is_device_file) || any_entry(root / "sys/bus/pci/devices", is_on_the_bus) ||
         fs::exists(root / "usr/lib/wsl/lib/libcuda.so.1");
}

class ClusterRanks final : public Ranks {
 public:
  explicit ClusterRanks(const Cluster& cluster) : cluster_(cluster) {}

  int rank() const override { return cluster_.rank(); }
  int size() const override { return cluster_.size(); }
  std::string broadcast(std::string text) const override { return cluster_.broadcast(std::move(text)); }
  void together(const std::function<void()>& action) const override { cluster_.together(action); }
  void wait(const std::function<void()>& action) const override {
    const activity::Waiting waiting;
    action();
  }
  void pulse() const override { activity::pulse(); }
  [[noreturn]] void abort(const std::exception& error) const override { cluster_.abort(error); }

 private:
  const Cluster& cluster_;
};

/// Collective. NCCL tells ranks apart by host and card, and NCCL_HOSTID stands in for the host.
void refuse_shared_cards(const Card& card, int index, const Cluster& cluster) {
  const std::vector<std::string> claims =
      cluster.gather(fmt::format("{} {} {}", cluster.host(), card.uuid, environment("NCCL_HOSTID")));
  std::map<std::string, int> owners;
  for (int rank = 0; rank < cluster.size(); ++rank) {
    const int owner = owners.emplace(claims[rank], rank).first->second;
    if (owner == rank) continue;
    const std::string message = fmt::format(
        "{} would share card {} ({}) with {}, and sees {}; start one rank for each card, or give each a card of its "
        "own in CUDA_VISIBLE_DEVICES",
        cluster.describe(rank), index, card.name, cluster.describe(owner),
        count_of(std::ssize(survey().cards), "card"));
    throw SharedError(ExitStatus::kRefused, cluster.broadcast(message, rank));
  }
}

}  // namespace

std::optional<std::string> reason_to_skip(const fs::path& root) {
  if (const char* visible = std::getenv("CUDA_VISIBLE_DEVICES")) {
    // The last is what Slurm sets for a job that asked for no card.
    for (const std::string_view none : {"", "-1", "NoDevFiles"}) {
      if (visible == none) return "CUDA_VISIBLE_DEVICES hides every card";
    }
  }
  if (!card_is_present(root) && environment(kModuleVariable).empty()) return "no NVIDIA card was found";
  return {};
}

fs::path module_path() {
  constexpr const char* kFile = "liblockstep_cuda.so";
  if (!environment(kModuleVariable).empty()) return environment(kModuleVariable);
  const fs::path folder = fs::read_symlink("/proc/self/exe").parent_path();
  const fs::path installed = folder.parent_path() / "lib" / "lockstep" / kFile;
  return !fs::exists(folder / kFile) && fs::exists(installed) ? installed : folder / kFile;
}

const Survey& survey() {
  static const Survey made = [] {
    try {
      return load_module().survey();
    } catch (const Error& error) {
      return Survey{.obstacle = error.what()};
    }
  }();
  return made;
}

std::unique_ptr<Backend> make_backend(const Options& options, const Cluster& cluster) {
  // A launcher may show each rank only its own card, which is then number 0.
  const int index = cluster.rank_on_this_host() % static_cast<int>(survey().cards.size());
  refuse_shared_cards(survey().cards[index], index, cluster);
  return load_module().make_backend(index, options, std::make_shared<ClusterRanks>(cluster));
}

}  // namespace lockstep::cuda
