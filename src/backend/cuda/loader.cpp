#include "lockstep/backend/cuda/loader.h"

#include <dlfcn.h>
#include <fmt/format.h>

#include <algorithm>
#include <cstdlib>
#include <fstream>
#include <sstream>

#include "lockstep/backend/cuda/card_assignment.h"
#include "lockstep/cluster/cluster.h"
#include "lockstep/core/activity.h"
#include "lockstep/core/log.h"
#include "lockstep/core/modules.h"

namespace lockstep::cuda {
namespace {

namespace fs = std::filesystem;

constexpr const char* kModuleVariable = "LOCKSTEP_CUDA_MODULE";

std::string environment(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

/// The module is never unloaded, because NVIDIA's libraries leave threads and exit handlers behind.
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

/// Whether the host has an NVIDIA card, usable or not.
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
  void inform(const std::string& line) const override { log::info_line(line); }
  /// The other ranks follow rank 0's choices, so they only have something to say where their card differs.
  void warn(const std::string& line) const override {
    log::unmuted_warning_line(cluster_.is_root() ? line : cluster_.describe(rank()) + ": " + line);
  }
  [[noreturn]] void abort(const std::exception& error) const override { cluster_.abort(error); }

 private:
  const Cluster& cluster_;
};

/// A job of one rank, within a rank of another.
class LoneRank final : public Ranks {
 public:
  explicit LoneRank(const Cluster& cluster) : cluster_(cluster) {}

  int rank() const override { return 0; }
  int size() const override { return 1; }
  std::string broadcast(std::string text) const override { return text; }
  void together(const std::function<void()>& action) const override { action(); }
  void wait(const std::function<void()>& action) const override { action(); }
  void pulse() const override { activity::pulse(); }
  void inform(const std::string& /*line*/) const override {}
  void warn(const std::string& /*line*/) const override {}
  [[noreturn]] void abort(const std::exception& error) const override { cluster_.abort(error); }

 private:
  const Cluster& cluster_;
};

/// NCCL reads its settings from the environment, once.
void set_up_nccl(const Options& options) {
  // By default NCCL makes an algorithm's buffers and connections at their first use, which would be inside a capture,
  // and after the free memory has been measured.
  setenv("NCCL_RUNTIME_CONNECT", "0", /*replace=*/1);
  // The backend assumes that no NCCL call is still in progress when it returns.
  setenv("NCCL_COMM_BLOCKING", "1", /*replace=*/1);
  if (!options.deterministic) return;
  // NVLS and CollNet sum inside a switch, in an order that may change from call to call.
  for (const char* variable : {"NCCL_NVLS_ENABLE", "NCCL_COLLNET_ENABLE"}) {
    if (const std::string stated = environment(variable); !stated.empty() && stated != "0") {
      log::warn("{}={} is ignored, since its sums do not repeat; to use it, set cuda.deterministic to false", variable,
                stated);
    }
    setenv(variable, "0", /*replace=*/1);
  }
}

std::size_t hash_of_file(const fs::path& path) {
  std::ostringstream bytes;
  bytes << std::ifstream(path, std::ios::binary).rdbuf();
  return std::hash<std::string_view>{}(bytes.view());
}

/// The file's name changes with the build, the kind of card and each library.
fs::path notes_file(const Card& card) {
  std::string identity = fmt::format("{} {} {} {}", hash_of_file("/proc/self/exe"), hash_of_file(module_path()),
                                     card.name, card.compute_capability);
  for (const Library& library : survey().libraries) {
    identity += fmt::format(" {} {}", library.loaded, fs::path(library.path).filename().string());
  }
  return notes_folder() / fmt::format("sm_{}-{:016x}.txt", card.compute_capability, std::hash<std::string>{}(identity));
}

}  // namespace

fs::path notes_folder() {
  const std::string stated = environment("XDG_CACHE_HOME");
  return fs::path(stated.starts_with('/') ? stated : environment("HOME") + "/.cache") / "lockstep";
}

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
  const std::string stated = environment(kModuleVariable);
  return stated.empty() ? find_module("liblockstep_cuda.so") : fs::path(stated);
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
  const activity::Phase phase("starting the cards");
  refuse_shared_cards(survey().cards, cluster);
  if (cluster.size() > 1) set_up_nccl(options);
  return load_module().make_backend(card_of_rank(survey().cards, cluster), options,
                                    std::make_shared<ClusterRanks>(cluster), card_notes(cluster));
}

std::unique_ptr<Backend> make_lone_backend(const Options& options, const Cluster& cluster) {
  return load_module().make_backend(card_of_rank(survey().cards, cluster), options, std::make_shared<LoneRank>(cluster),
                                    card_notes(cluster));
}

CardNotes& card_notes(const Cluster& cluster) {
  static CardNotes notes(notes_file(survey().cards[card_of_rank(survey().cards, cluster)]));
  return notes;
}

}  // namespace lockstep::cuda
