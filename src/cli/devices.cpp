#include "cli/devices.h"

#include <algorithm>

#include "cli/kernel_proof.h"
#include "lockstep/backend/cpu/cpu_backend.h"
#include "lockstep/backend/cuda/card_assignment.h"
#include "lockstep/backend/cuda/loader.h"
#include "lockstep/cluster/resources.h"
#include "lockstep/core/log.h"
#include "lockstep/core/units.h"

namespace lockstep::cli {
namespace {

struct DeviceChoice {
  bool cuda = false;
  std::string reason;  ///< Why "auto" chose this device; otherwise empty.

  std::string text() const {
    return fmt::format("{} ({})", cuda ? "cuda" : "cpu", reason.empty() ? "as asked" : reason);
  }
};

DeviceChoice choose_device(const std::string& wanted) {
  if (wanted == "cpu") return {};
  if (wanted == "auto") {
    if (const auto reason = cuda::reason_to_skip()) return {false, *reason};
  }
  const cuda::Survey& survey = cuda::survey();
  if (survey.obstacle.empty()) {
    return {true, wanted == "auto" ? count_of(std::ssize(survey.cards), "usable card") + " found" : ""};
  }
  if (wanted == "cuda") refuse("--device cuda: {}", survey.obstacle);
  refuse("an NVIDIA card is present but unusable: {}. To train on the CPU instead, pass --device cpu", survey.obstacle);
}

cuda::Options::Attention attention_of(const CudaConfig& config) {
  switch (config.attention) {
    case CudaConfig::Attention::kAuto:
      return cuda::Options::Attention::kAuto;
    case CudaConfig::Attention::kCudnn:
      return cuda::Options::Attention::kCudnn;
    case CudaConfig::Attention::kOwn:
      return cuda::Options::Attention::kOwn;
  }
  fail("cuda.attention has an unknown value");
}

cuda::Options cuda_options(const Config& config, bool op_by_op = false) {
  return {.tf32 = config.cuda.tf32,
          .deterministic = config.cuda.deterministic || config.train.reproducible,
          .autotune = config.cuda.autotune && !config.train.reproducible,
          .graphs = config.cuda.graphs && !op_by_op,
          .attention = attention_of(config.cuda),
          .registers_memory = config.cuda.fusions.value_or(true),
          .timeout_seconds = config.train.timeout_seconds};
}

std::unique_ptr<Backend> make_backend(const ComputeOptions& compute, const Config& config, const Cluster& cluster,
                                      int threads, const MachineUse& use) {
  DeviceChoice choice;
  cluster.together([&] { choice = choose_device(compute.device); });
  const bool root_has_cuda = cluster.broadcast_flag(choice.cuda);
  const std::string roots = cluster.broadcast(choice.text());
  cluster.together([&] {
    if (choice.cuda != root_has_cuda) {
      refuse("it would use {}, but the first rank {}; give every rank a card, or pass --device cpu", choice.text(),
             roots);
    }
  });
  if (!choice.reason.empty()) log::info("device: {}", choice.text());

  if (choice.cuda) {
    for (const std::string& mismatch : cuda::survey().mismatches) log::warning_line(mismatch);
    if (use.on_all_cards) cuda::warn_of_idle_and_hidden_cards(cuda::survey().cards, cluster);
    return cuda::make_backend(cuda_options(config, use.op_by_op), cluster);
  }
  std::unique_ptr<Backend> backend;
  cluster.together([&] { backend = cpu::make_backend({.threads = threads}, cluster); });
  return backend;
}

int choose_threads(const ComputeOptions& compute, const Config& config, const Cluster& cluster,
                   std::optional<int> earlier) {
  const std::string cores = usable_cores();
  const int fair = share_of_cores(cores, cluster.gather_on_host(cores));
  const int threads = compute.threads.value_or(earlier.value_or(fair));
  // A reproducible run uses one thread count everywhere, so that a micro-batch gives the same bits on any rank.
  return config.train.reproducible ? static_cast<int>(cluster.min(threads)) : threads;
}

/// Mixed platforms only get a warning: the bits may differ, but the training is still valid.
void warn_of_mixed_platforms(const Cluster& cluster, const Backend& backend) {
  const std::vector<std::string> platforms = cluster.gather(backend.platform());
  const auto odd = std::ranges::find_if(platforms, [&](const std::string& each) { return each != platforms[0]; });
  if (odd == platforms.end()) return;
  log::warn(
      "{} runs on {}, and {} on {}; the bits may depend on the ranks despite train.reproducible, so use hosts of one "
      "kind",
      cluster.describe(static_cast<int>(odd - platforms.begin())), *odd, cluster.describe(0), platforms[0]);
}

Machine measure_machine(const Cluster& cluster, Backend& backend, int threads) {
  const int64_t on_host = cluster.min(free_memory_bytes() / cluster.ranks_on_this_host());
  const int64_t for_tensors = backend.has_own_memory() ? cluster.min(backend.own_memory().free_bytes) : on_host;
  return {cluster, backend, for_tensors, on_host, threads};
}

}  // namespace

int default_ranks(const ComputeOptions& compute) {
  if (compute.device == "cpu" || cuda::reason_to_skip() || !cuda::survey().obstacle.empty()) return 1;
  return static_cast<int>(cuda::survey().cards.size());
}

LocalMachine::LocalMachine(const ComputeOptions& compute, const Config& config, const Cluster& cluster,
                           const MachineUse& use)
    : threads_(choose_threads(compute, config, cluster, use.earlier_threads)),
      backend_(make_backend(compute, config, cluster, threads_, use)),
      machine_(measure_machine(cluster, *backend_, threads_)) {
  if (backend_->name() == "cuda" && config.cuda.self_test) {
    machine_.prove_kernels = [options = cuda_options(config, use.op_by_op), &cluster](const Graphs& graphs) {
      prove_kernels(graphs, options, cluster);
    };
  }
  if (config.train.reproducible) warn_of_mixed_platforms(cluster, *backend_);
}

PlannedMachine planned_machine(const ComputeOptions& compute, const std::optional<std::string>& gpu,
                               std::optional<int> stated_ranks, const Config& config, const Cluster& cluster) {
  const bool here = !gpu;
  const int ranks = stated_ranks.value_or(here && !Cluster::launched() ? default_ranks(compute) : cluster.size());
  if (!here || choose_device(compute.device).cuda) {
    const cuda::Card card = here ? cuda::survey().cards.front() : cuda::described_card(*gpu);
    return {std::make_unique<cuda::CardTarget>(card, cuda_options(config)), ranks, card.usable_bytes()};
  }
  const std::string cores = usable_cores();
  const int threads = compute.threads.value_or(share_of_cores(cores, std::vector(ranks, cores)));
  return {cpu::make_backend({.threads = threads}, cluster), ranks, free_memory_bytes() / ranks};
}

}  // namespace lockstep::cli
