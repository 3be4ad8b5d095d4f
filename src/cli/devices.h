#pragma once

#include <memory>

#include "cli/arguments.h"
#include "lockstep/train/session.h"

/// The only place that picks a backend.
namespace lockstep::cli {

/// For a command that is started alone and without --ranks: one for each card that it would use, or 1.
int default_ranks(const Arguments& arguments);

/// Owns this rank's backend.
class LocalMachine {
 public:
  /// Collective. Refuses a card that is there but cannot be used, and ranks that would choose differently.
  /// `earlier_threads` take the place of the default.
  LocalMachine(const Arguments& arguments, const Config& config, const Cluster& cluster,
               std::optional<int> earlier_threads = {});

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

/// The card of --gpu, or else the device that training would choose here. It takes no memory on any card.
PlannedMachine planned_machine(const Arguments& arguments, const Config& config, const Cluster& cluster);

}  // namespace lockstep::cli
