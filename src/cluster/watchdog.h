#pragma once

#include <mpi.h>

#include <condition_variable>
#include <mutex>
#include <optional>
#include <string>
#include <thread>
#include <vector>

#include "lockstep/core/activity.h"
#include "lockstep/core/stopwatch.h"

namespace lockstep {

/// Ends the job when a rank makes no progress, and names that rank. All ranks stop in the same collective, so only a
/// thread with a communicator of its own can learn who never arrived. Every rank tells rank 0 what it is doing, and
/// rank 0 judges them all, itself too. If rank 0 falls silent, rank 1 says so, or else the others.
class Watchdog {
 public:
  /// At first it watches this process alone, under `name`, and with the limit for starting.
  Watchdog(std::string name, bool has_mpi);

  /// From now on the limit is train.timeout_seconds.
  void set_timeout(double seconds);
  /// Collective. `names` are the ranks'.
  void connect(int rank, std::vector<std::string> names);
  /// It makes no MPI call after this.
  void disconnect();

 private:
  struct Beat {
    activity::Snapshot activity;
    bool verdict_is_out = false;
  };

  struct Peer {
    std::string name;
    activity::Snapshot activity;
    Stopwatch since_heard;
    Stopwatch since_progress;
    Beat outgoing;
    MPI_Request sending = MPI_REQUEST_NULL;

    void hear(const activity::Snapshot& news);
  };

  void watch(const std::stop_token& stop);
  void send_beats(bool verdict_is_out);
  void receive_beats();
  std::optional<std::string> judge() const;
  [[noreturn]] void end_job(const std::string& verdict);

  const bool has_mpi_;
  std::mutex mutex_;
  std::condition_variable_any wake_;
  double timeout_seconds_;
  const char* timeout_name_;
  MPI_Comm communicator_ = MPI_COMM_NULL;
  int rank_ = 0;
  std::vector<Peer> peers_;    // By rank, this one included.
  std::vector<Peer> retired_;  // MPI may still be reading their last beats.
  std::jthread thread_;
};

}  // namespace lockstep
