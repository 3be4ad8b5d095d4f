#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "lockstep/backend/cuda/card_notes.h"
#include "lockstep/backend/cuda/target.h"

/// The boundary between the program and liblockstep_cuda.so, which alone links NVIDIA's libraries.
namespace lockstep::cuda {

struct Library {
  std::string name;
  std::string built;  ///< The version that the build saw; for the driver, the least that will do.
  std::string loaded;
  std::string path;
};

/// What this process can see of CUDA.
struct Survey {
  std::vector<Library> libraries;
  std::vector<Card> cards;
  std::string obstacle;                 ///< Why the cards cannot be used, and the remedy. Empty if they can.
  std::vector<std::string> mismatches;  ///< Worth knowing, but no reason to refuse.
};

/// What the module needs of the job. See Cluster: the module links no MPI, and has no log of its own.
class Ranks {
 public:
  virtual ~Ranks() = default;
  virtual int rank() const = 0;
  virtual int size() const = 0;
  virtual std::string broadcast(std::string text) const = 0;
  virtual void together(const std::function<void()>& action) const = 0;
  /// Runs `action`, which waits for other ranks. The watchdog blames a stall outside it on this rank.
  virtual void wait(const std::function<void()>& action) const = 0;
  /// Tells the watchdog of progress.
  virtual void pulse() const = 0;
  /// Lines for the job's log.
  virtual void inform(const std::string& line) const = 0;
  virtual void warn(const std::string& line) const = 0;
  /// Safe to call from any thread.
  [[noreturn]] virtual void abort(const std::exception& error) const = 0;
};

class Module {
 public:
  virtual ~Module() = default;
  /// Looks at the cards and the libraries, without taking memory on any card.
  virtual Survey survey() const = 0;
  /// Collective. `card` is an index into the survey's cards, and its `notes` must outlive the backend.
  virtual std::unique_ptr<Backend> make_backend(int card, const Options& options, std::shared_ptr<const Ranks> ranks,
                                                CardNotes& notes) const = 0;
};

}  // namespace lockstep::cuda

/// The module's only exported symbol. Null unless it was built from the same headers as the caller.
extern "C" __attribute__((visibility("default"))) const lockstep::cuda::Module* lockstep_cuda_module(
    const char* build_id);
