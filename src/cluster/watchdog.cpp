#include "cluster/watchdog.h"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <span>
#include <utility>

#include "cluster/leave.h"
#include "lockstep/cluster/launcher.h"
#include "lockstep/core/error.h"

namespace lockstep {
namespace {

/// The extra seconds to wait before blaming a rank, when a more precise diagnosis or another rank's may still come.
constexpr double kDeference = 4;

[[noreturn]] void leave(bool has_peers) {
  make_sure_the_launcher_ends();
  leave_job(ExitStatus::kFailed, has_peers);
}

}  // namespace

void Watchdog::Peer::hear(const activity::Snapshot& news) {
  since_heard.restart();
  if (news.pulses != activity.pulses) since_progress.restart();
  activity = news;
}

Watchdog::Watchdog(std::string name, bool has_mpi)
    : has_mpi_(has_mpi),
      timeout_seconds_(start_timeout_seconds()),
      timeout_name_(kStartTimeout),
      peers_{{std::move(name)}},
      thread_([this](const std::stop_token& stop) { watch(stop); }) {}

void Watchdog::set_timeout(double seconds) {
  const std::lock_guard lock(mutex_);
  timeout_seconds_ = seconds;
  timeout_name_ = "train.timeout_seconds";
  // Restart the timers, because the last heartbeats came at the interval of the old timeout.
  for (Peer& peer : peers_) peer.since_heard = peer.since_progress = {};
  wake_.notify_one();
}

void Watchdog::connect(int rank, std::vector<std::string> names) {
  MPI_Comm communicator = MPI_COMM_NULL;
  MPI_Comm_dup(MPI_COMM_WORLD, &communicator);
  const std::lock_guard lock(mutex_);
  communicator_ = communicator;
  rank_ = rank;
  peers_.clear();
  for (std::string& name : names) peers_.push_back({std::move(name)});
}

void Watchdog::disconnect() {
  const std::lock_guard lock(mutex_);
  for (Peer& peer : peers_) {
    if (peer.sending != MPI_REQUEST_NULL) MPI_Request_free(&peer.sending);
  }
  retired_ = std::exchange(peers_, {{peers_[rank_].name}});
  communicator_ = MPI_COMM_NULL;
  rank_ = 0;
}

void Watchdog::watch(const std::stop_token& stop) {
  std::unique_lock lock(mutex_);
  Stopwatch round;
  while (!stop.stop_requested()) {
    const double timeout = timeout_seconds_;
    const double interval = std::clamp(timeout / 20, 0.02, 0.5);
    wake_.wait_for(lock, stop, std::chrono::duration<double>(interval), [&] { return timeout != timeout_seconds_; });

    peers_[rank_].hear(activity::snapshot());
    if (communicator_ != MPI_COMM_NULL) {
      send_beats(/*verdict_is_out=*/false);
      receive_beats();
    }
    const auto verdict = judge();

    // A long round means that this process was itself frozen or suspended, so missing heartbeats are not the peers'
    // fault. A freeze can happen at any instruction, so the round is timed after judge(), with no gap between rounds.
    if (std::exchange(round, {}).seconds() > interval + std::min(timeout / 2, kDeference)) {
      for (Peer& peer : peers_) peer.since_heard = peer.since_progress = {};
    } else if (verdict) {
      end_job(*verdict);
    }
  }
}

void Watchdog::send_beats(bool verdict_is_out) {
  for (int rank = 0; rank < std::ssize(peers_); ++rank) {
    if ((rank == 0) == (rank_ == 0)) continue;
    // A blocking send to a frozen rank would freeze this thread too.
    Peer& peer = peers_[rank];
    int sent = 0;
    MPI_Test(&peer.sending, &sent, MPI_STATUS_IGNORE);
    if (sent == 0) continue;
    peer.outgoing = {peers_[rank_].activity, verdict_is_out};
    MPI_Isend(&peer.outgoing, sizeof(Beat), MPI_BYTE, rank, 0, communicator_, &peer.sending);
  }
}

void Watchdog::receive_beats() {
  // MPI_Iprobe may receive a pending message and still report nothing, so stop only after two misses in a row.
  for (int misses = 0; misses < 2;) {
    int arrived = 0;
    MPI_Status status;
    MPI_Iprobe(MPI_ANY_SOURCE, 0, communicator_, &arrived, &status);
    misses = arrived != 0 ? 0 : misses + 1;
    if (arrived == 0) continue;
    Beat beat;
    MPI_Recv(&beat, sizeof(Beat), MPI_BYTE, status.MPI_SOURCE, 0, communicator_, MPI_STATUS_IGNORE);
    if (beat.verdict_is_out) leave(/*has_peers=*/true);
    peers_[status.MPI_SOURCE].hear(beat.activity);
  }
}

std::optional<std::string> Watchdog::judge() const {
  const auto blame = [&](const Peer& peer, const char* fault, const char* remedy, int times = 1) {
    return fmt::format("step {}: {} has {} for {}{:g} s ({}) while {}; {}", peer.activity.step, peer.name, fault,
                       times > 1 ? fmt::format("{} times ", times) : "", timeout_seconds_, timeout_name_,
                       peer.activity.phase.data(), remedy);
  };
  // Ranks 0 and 1 often share a host and fall silent together, so the other ranks report it after an extra delay.
  const double silence = timeout_seconds_ + (rank_ > 1 ? kDeference : 0);
  for (const Peer& peer : std::span(peers_).first(rank_ == 0 ? peers_.size() : 1)) {
    if (peer.since_heard.seconds() > silence) {
      return blame(peer, "been silent", "it is frozen, or its host cannot be reached");
    }
  }
  if (rank_ != 0) return {};

  for (const Peer& peer : peers_) {
    // A rank whose heartbeats have stopped is frozen, which the check above will soon report.
    const bool beating = peer.since_heard.seconds() < timeout_seconds_ / 2;
    const int patience = peer.activity.patience;
    if (beating && !peer.activity.waiting && peer.since_progress.seconds() > patience * timeout_seconds_) {
      return blame(peer, "made no progress", "check its disks and its device, or raise the limit", patience);
    }
  }
  // While MPI starts or shuts down there are no heartbeats, so this rank cannot tell which rank it is waiting for.
  if (has_mpi_ && communicator_ == MPI_COMM_NULL && peers_[0].since_progress.seconds() > timeout_seconds_) {
    return blame(peers_[0], "been waiting",
                 "any rank or the launcher may be stuck, so check every host and the network");
  }
  const auto is_stalled = [&](const Peer& peer) {
    return peer.since_progress.seconds() > peer.activity.patience * timeout_seconds_ + kDeference;
  };
  if (!std::ranges::all_of(peers_, is_stalled)) return {};
  return fmt::format("step {}: every rank has been waiting for {:g} s ({}) while {}; check the network",
                     peers_[0].activity.step, timeout_seconds_, timeout_name_, peers_[0].activity.phase.data());
}

void Watchdog::end_job(const std::string& verdict) {
  // Bypass the log, whose lock a stuck thread may hold. If the write itself blocks, the alarm ends the process.
  alarm(2);
  const std::string line = "error: " + verdict + "\n";
  std::ignore = write(STDERR_FILENO, line.data(), line.size());
  if (communicator_ != MPI_COMM_NULL) send_beats(/*verdict_is_out=*/true);
  leave(/*has_peers=*/communicator_ != MPI_COMM_NULL);
}

}  // namespace lockstep
