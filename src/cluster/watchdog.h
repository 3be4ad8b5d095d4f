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

/// Ends the job when a rank makes no progress, and names that rank. All ranks block in the same collective, so only a
/// thread with its own communicator can learn which rank never arrived. Every rank sends heartbeats to rank 0, which
/// checks all ranks, including itself. If rank 0 falls silent, rank 1 reports that, or else the other ranks do.
class Watchdog {
 public:
  /// Until connect(), watches only this process, under `name`. The timeout is start_timeout_seconds() at first.
  Watchdog(std::string name, bool has_mpi);

  /// Replaces the start timeout with `seconds`, the value of train.timeout_seconds.
  void set_timeout(double seconds);
  /// Starts exchanging heartbeats with the other ranks. Collective. `names` has one name for each rank.
  void connect(int rank, std::vector<std::string> names);
  /// Stops the heartbeats. The watchdog makes no MPI call after this.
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
  std::vector<Peer> retired_;  // Kept after disconnect(), because MPI may still be reading their send buffers.
  std::jthread thread_;
};

}  // namespace lockstep
