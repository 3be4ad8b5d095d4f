#pragma once

#include <memory>

#include "cli/options.h"
#include "lockstep/replica/machine.h"

/// The only place that picks a backend.
namespace lockstep::cli {

/// The number of ranks for a command with no launcher and no --ranks: one for each card that it would use, or 1.
int default_ranks(const ComputeOptions& compute);

/// How a command uses the machine.
struct MachineUse {
  bool on_all_cards = false;           ///< The command starts a rank for each card, so an idle card is worth a warning.
  bool op_by_op = false;               ///< For --debug, which runs each kernel launch separately.
  std::optional<int> earlier_threads;  ///< An earlier launch's thread count, which replaces the default.
};

/// Owns this rank's backend.
class LocalMachine {
 public:
  /// Collective. Refuses a card that is there but cannot be used, and ranks that would choose differently.
  LocalMachine(const ComputeOptions& compute, const Config& config, const Cluster& cluster, const MachineUse& use = {});

  const Machine& get() const { return machine_; }

 private:
  int threads_;
  std::unique_ptr<Backend> backend_;
  Machine machine_;
};

struct PlannedMachine {
  std::unique_ptr<Target> target;
  int ranks;
  int64_t free_memory_bytes;  ///< For each rank.
};

/// The machine to plan for: the card of --gpu, or else the device that training would choose. Uses no GPU memory.
PlannedMachine planned_machine(const ComputeOptions& compute, const std::optional<std::string>& gpu,
                               std::optional<int> stated_ranks, const Config& config, const Cluster& cluster);

}  // namespace lockstep::cli
