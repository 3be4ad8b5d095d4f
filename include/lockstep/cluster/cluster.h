#pragma once

#include <cstddef>
#include <functional>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "lockstep/core/bfloat16.h"
#include "lockstep/core/error.h"
#include "lockstep/core/integer.h"
#include "lockstep/core/rank_group.h"

namespace lockstep {

class Ring;
class Watchdog;

/// An error that every rank throws at the same point, so that all ranks can shut down together.
class SharedError : public Error {
 public:
  using Error::Error;
};

/// The ranks of a job. Everything but the accessors is collective: all ranks call it, in the same order.
class Cluster {
 public:
  /// Whether mpirun or srun started this process.
  static bool launched();

  /// Refuses to go on if a launcher started several processes but MPI sees only this one, as when the two MPIs differ.
  void check_launcher() const;

  /// Joins the launcher's job. Without a launcher this process is the only rank, and MPI is never started.
  Cluster();
  ~Cluster();
  Cluster(const Cluster&) = delete;
  Cluster& operator=(const Cluster&) = delete;

  int rank() const { return rank_; }
  int size() const { return size_; }
  bool is_root() const { return rank_ == 0; }
  /// Names a rank for messages: "rank 5 (node2)".
  std::string describe(int rank) const;
  const std::string& host() const { return hosts_[rank_]; }
  int ranks_on_this_host() const;
  int rank_on_this_host() const;
  int host_count() const;

  /// Sets the watchdog's timeout: a rank that makes no progress for this long ends the job. See core/activity.h.
  void watch(double timeout_seconds) const;

  /// Broadcasts from rank 0, unless `from` names another rank.
  void broadcast(std::span<std::byte> bytes) const;
  std::string broadcast(std::string text, int from = 0) const;
  bool broadcast_flag(bool flag) const;
  /// All-reduces in place. Every rank gets the same bits.
  void sum(std::span<float> values, RankGroup group = {}) const;
  void sum(std::span<BFloat16> values, RankGroup group = {}) const;
  void sum(std::span<double> values) const;
  void sum(std::span<int64_t> values) const;
  /// Reduce-scatter and all-gather, in place, with the values split into one equal share for each rank of the group.
  /// sum_own_share() sums only this rank's share, and gather_shares() fills each share from the rank that owns it.
  void sum_own_share(std::span<float> values, RankGroup group = {}) const;
  void sum_own_share(std::span<BFloat16> values, RankGroup group = {}) const;
  void gather_shares(std::span<std::byte> bytes, RankGroup group = {}) const;
  /// Copies the bytes of rank `from` to rank 0. Only those two ranks take part.
  void send_to_root(std::span<std::byte> bytes, int from) const;
  int64_t min(int64_t value) const;
  int64_t max(int64_t value) const { return -min(-value); }
  /// All-gathers one string from each rank, in rank order.
  std::vector<std::string> gather(const std::string& text) const;
  /// Like gather(), but returns only the strings of the ranks on this host.
  std::vector<std::string> gather_on_host(const std::string& text) const;

  /// Refuses, naming the rank and the key, unless `terms` is the same on every rank as on rank 0.
  void require_alike(const std::map<std::string, std::string>& terms, const std::string& remedy) const;

  /// Runs `action`, which must not communicate, then waits at a barrier. If it threw on any rank, all ranks throw the
  /// lowest failed rank's error as a SharedError. The message names that rank, unless every rank failed.
  void together(const std::function<void()>& action) const;
  /// Like together(), but only rank 0 runs `action`.
  void on_root(const std::function<void()>& action) const;

  /// Prints an error that cannot be shared with the other ranks, and ends the whole job at once.
  [[noreturn]] void abort(const std::exception& error) const;

 private:
  bool has_other_hosts() const { return ranks_on_this_host() < size_; }
  Ring ring_of(RankGroup group) const;

  void share_outcome(const std::function<void()>& action, bool name_rank) const;

  mutable std::unique_ptr<Watchdog> watchdog_;
  bool started_mpi_ = false;
  int rank_ = 0;
  int size_ = 1;
  std::vector<std::string> hosts_;  // By rank.
};

/// Converts any exception to an Error with a message for the user.
Error as_error(const std::exception& exception);

}  // namespace lockstep
