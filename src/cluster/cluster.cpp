#include "lockstep/cluster/cluster.h"

#include <mpi.h>

#include <algorithm>
#include <cstdlib>
#include <numeric>
#include <optional>
#include <set>
#include <sstream>

#include "cluster/bf16_sum.h"
#include "cluster/leave.h"
#include "cluster/ring.h"
#include "cluster/watchdog.h"
#include "lockstep/cluster/launcher.h"
#include "lockstep/cluster/mpi_versions.h"
#include "lockstep/cluster/resources.h"
#include "lockstep/core/log.h"

namespace lockstep {
namespace {

/// The size limit of one message. MPI counts are ints, and its all-reduce allocates a buffer as large as the message.
constexpr std::size_t kMessageBytes = 8 * kMebibyte;

template <class T, class Send>
void in_messages(std::span<T> values, const Send& send) {
  for (std::size_t first = 0; first < values.size(); first += kMessageBytes / sizeof(T)) {
    const activity::Waiting waiting;
    send(values.data() + first, static_cast<int>(std::min(kMessageBytes / sizeof(T), values.size() - first)));
  }
}

template <class T>
void sum_over_ranks(std::span<T> values, bool across_hosts, MPI_Datatype type, MPI_Op op = MPI_SUM) {
  constexpr std::size_t kBytesWorthANap = 256 * 1024;
  in_messages(values, [&](T* data, int count) {
    if (!across_hosts || values.size_bytes() < kBytesWorthANap) {
      MPI_Allreduce(MPI_IN_PLACE, data, count, type, op, MPI_COMM_WORLD);
      return;
    }
    MPI_Request request = MPI_REQUEST_NULL;
    MPI_Iallreduce(MPI_IN_PLACE, data, count, type, op, MPI_COMM_WORLD, &request);
    wait_in_naps(request);
  });
}

template <class T>
void sum_over_ring(std::span<T> values, const Ring& ring) {
  ring.sum_own_share(values);
  ring.gather_shares(values);
}

}  // namespace

Error as_error(const std::exception& exception) {
  if (const auto* error = dynamic_cast<const Error*>(&exception)) return *error;
  if (dynamic_cast<const std::bad_alloc*>(&exception) != nullptr) {
    return {ExitStatus::kFailed, "out of memory; free some, or lower train.micro_batch_size"};
  }
  // Here only starting a thread throws EAGAIN, and the standard library's message does not mention threads.
  const auto* system = dynamic_cast<const std::system_error*>(&exception);
  if (system != nullptr && system->code() == std::errc::resource_unavailable_try_again) {
    return {
        ExitStatus::kFailed,
        "cannot start another thread; use fewer ranks, --threads or workers, or raise the limits that `ulimit -u` and "
        "`ulimit -v` show, or the container's on processes"};
  }
  return {ExitStatus::kFailed, without_library_code(exception.what())};
}

bool Cluster::launched() {
  return std::ranges::any_of(std::array{"OMPI_COMM_WORLD_SIZE", "PMIX_RANK", "PMI_RANK"},
                             [](const char* variable) { return std::getenv(variable) != nullptr; });
}

void Cluster::check_launcher() const {
  for (const char* variable : {"OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "SLURM_STEP_NUM_TASKS"}) {
    const char* count = std::getenv(variable);
    if (count == nullptr) continue;
    if (size_ > 1 || std::atoi(count) <= 1) return;
    refuse(
        "the launcher has started {} processes ({}), but each is alone, because it does not match our {}; use that "
        "MPI's mpirun, or srun --mpi=pmix",
        count, variable, mpi_versions().loaded);
  }
}

Cluster::Cluster() : started_mpi_(launched()), hosts_{host_name()} {
  if (!started_mpi_) return;

  const activity::Phase phase("starting MPI");
  const activity::Waiting waiting;
  watchdog_ = std::make_unique<Watchdog>("a process on " + hosts_[0], /*has_mpi=*/true);
  // Without this, a thread that waits in an all-reduce takes half a core from the backward pass.
  setenv("OMPI_MCA_mpi_yield_when_idle", "1", /*replace=*/0);
  // Selects Rabenseifner's algorithm, which keeps both directions of every link busy. The default is a tree.
  setenv("OMPI_MCA_coll_libnbc_iallreduce_algorithm", "3", /*replace=*/0);
  // MPI's default error handler ends the job, which is why no call's result is checked here.
  int granted = 0;
  MPI_Init_thread(nullptr, nullptr, MPI_THREAD_MULTIPLE, &granted);
  if (granted < MPI_THREAD_MULTIPLE) {
    abort(Error(ExitStatus::kRefused, "this MPI lacks MPI_THREAD_MULTIPLE; use one that was built with it"));
  }
  MPI_Comm_rank(MPI_COMM_WORLD, &rank_);
  MPI_Comm_size(MPI_COMM_WORLD, &size_);
  hosts_ = gather(hosts_[0]);
  std::vector<std::string> names(size_);
  for (int rank = 0; rank < size_; ++rank) names[rank] = describe(rank);
  watchdog_->connect(rank_, std::move(names));
}

Cluster::~Cluster() {
  if (!started_mpi_) return;
  const activity::Phase phase("leaving MPI");
  min(0);  // A barrier, during which the watchdog can still name a rank that does not arrive.
  watchdog_->disconnect();
  const activity::Waiting waiting;
  MPI_Finalize();
}

void Cluster::watch(double timeout_seconds) const {
  if (!watchdog_) watchdog_ = std::make_unique<Watchdog>(describe(0), /*has_mpi=*/false);
  watchdog_->set_timeout(timeout_seconds);
}

std::string Cluster::describe(int rank) const { return fmt::format("rank {} ({})", rank, hosts_[rank]); }

int Cluster::ranks_on_this_host() const { return static_cast<int>(std::ranges::count(hosts_, hosts_[rank_])); }

int Cluster::rank_on_this_host() const {
  return static_cast<int>(std::count(hosts_.begin(), hosts_.begin() + rank_, host()));
}

int Cluster::host_count() const { return static_cast<int>(std::set(hosts_.begin(), hosts_.end()).size()); }

void Cluster::broadcast(std::span<std::byte> bytes) const {
  if (size_ == 1) return;
  in_messages(bytes, [](std::byte* data, int count) { MPI_Bcast(data, count, MPI_BYTE, 0, MPI_COMM_WORLD); });
}

std::string Cluster::broadcast(std::string text, int from) const {
  if (size_ == 1) return text;
  const activity::Waiting waiting;
  int length = static_cast<int>(text.size());
  MPI_Bcast(&length, 1, MPI_INT, from, MPI_COMM_WORLD);
  text.resize(length);
  MPI_Bcast(text.data(), length, MPI_CHAR, from, MPI_COMM_WORLD);
  return text;
}

bool Cluster::broadcast_flag(bool flag) const {
  broadcast(std::as_writable_bytes(std::span(&flag, 1)));
  return flag;
}

void Cluster::sum(std::span<float> values, RankGroup group) const {
  if (group.among(size_).size < size_) return sum_over_ring(values, ring_of(group));
  if (size_ > 1) sum_over_ranks(values, has_other_hosts(), MPI_FLOAT);
}

void Cluster::sum(std::span<BFloat16> values, RankGroup group) const {
  if (group.among(size_).size < size_) return sum_over_ring(values, ring_of(group));
  if (size_ > 1) sum_over_ranks(values, has_other_hosts(), MPI_UINT16_T, bf16_sum());
}

void Cluster::sum(std::span<double> values) const {
  if (size_ > 1) sum_over_ranks(values, has_other_hosts(), MPI_DOUBLE);
}

void Cluster::sum(std::span<int64_t> values) const {
  if (size_ > 1) sum_over_ranks(values, has_other_hosts(), MPI_INT64_T);
}

void Cluster::sum_own_share(std::span<float> values, RankGroup group) const { ring_of(group).sum_own_share(values); }

void Cluster::sum_own_share(std::span<BFloat16> values, RankGroup group) const { ring_of(group).sum_own_share(values); }

void Cluster::gather_shares(std::span<std::byte> bytes, RankGroup group) const { ring_of(group).gather_shares(bytes); }

Ring Cluster::ring_of(RankGroup group) const {
  group = group.among(size_);
  bool across_hosts = false;
  for (int index = 0; index < group.size; ++index) across_hosts |= hosts_[group.member(index, rank_)] != host();
  return {group, rank_, across_hosts};
}

void Cluster::send_to_root(std::span<std::byte> bytes, int from) const {
  constexpr int kTag = 1;  // A ring's messages have tag 0.
  in_messages(bytes, [&](std::byte* data, int count) {
    if (rank_ == from) MPI_Send(data, count, MPI_BYTE, 0, kTag, MPI_COMM_WORLD);
    if (is_root()) MPI_Recv(data, count, MPI_BYTE, from, kTag, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
  });
}

int64_t Cluster::min(int64_t value) const {
  const activity::Waiting waiting;
  if (size_ > 1) MPI_Allreduce(MPI_IN_PLACE, &value, 1, MPI_INT64_T, MPI_MIN, MPI_COMM_WORLD);
  return value;
}

std::vector<std::string> Cluster::gather(const std::string& text) const {
  if (size_ == 1) return {text};
  const activity::Waiting waiting;
  const int length = static_cast<int>(text.size());
  std::vector<int> lengths(size_);
  MPI_Allgather(&length, 1, MPI_INT, lengths.data(), 1, MPI_INT, MPI_COMM_WORLD);
  std::vector<int> starts(size_);
  std::exclusive_scan(lengths.begin(), lengths.end(), starts.begin(), 0);
  std::string all(starts.back() + lengths.back(), '\0');
  MPI_Allgatherv(text.data(), length, MPI_CHAR, all.data(), lengths.data(), starts.data(), MPI_CHAR, MPI_COMM_WORLD);
  std::vector<std::string> texts;
  texts.reserve(size_);
  for (int rank = 0; rank < size_; ++rank) texts.push_back(all.substr(starts[rank], lengths[rank]));
  return texts;
}

std::vector<std::string> Cluster::gather_on_host(const std::string& text) const {
  const std::vector<std::string> all = gather(text);
  std::vector<std::string> local;
  for (int rank = 0; rank < size_; ++rank) {
    if (hosts_[rank] == hosts_[rank_]) local.push_back(all[rank]);
  }
  return local;
}

void Cluster::require_alike(const std::map<std::string, std::string>& terms, const std::string& remedy) const {
  std::string packed;
  for (const auto& [key, value] : terms) packed += fmt::format("{1}{0}{2}{0}", '\0', key, value);
  std::map<std::string, std::string> roots;
  std::istringstream received(broadcast(packed));
  for (std::string key; std::getline(received, key, '\0');) std::getline(received, roots[key], '\0');

  together([&] {
    std::map<std::string, std::string> mine = terms;
    for (const auto& term : roots) mine.try_emplace(term.first);
    const auto shown = [](const std::string& value) { return value.empty() ? "not given" : value; };
    for (const auto& [key, value] : mine) {
      if (value == roots[key]) continue;
      refuse("the ranks differ in {}: it is {} here, and {} for the first rank, on {}; {}", key, shown(value),
             shown(roots[key]), hosts_[0], remedy);
    }
  });
}

void Cluster::together(const std::function<void()>& action) const { share_outcome(action, /*name_rank=*/true); }

void Cluster::on_root(const std::function<void()>& action) const {
  share_outcome(
      is_root() ? action : [] {}, /*name_rank=*/false);
}

void Cluster::share_outcome(const std::function<void()>& action, bool name_rank) const {
  std::optional<Error> error;
  try {
    action();
  } catch (const std::exception& exception) {
    error = as_error(exception);
  }
  const int first_failed = static_cast<int>(min(error ? rank_ : size_));
  if (first_failed == size_) return;

  const bool all_failed = min(error ? 1 : 0) == 1;
  const auto status = static_cast<ExitStatus>(max(rank_ == first_failed ? static_cast<int>(error->status()) : 0));
  const std::string message = broadcast(error ? error->what() : "", first_failed);
  throw SharedError(status, name_rank && !all_failed ? describe(first_failed) + ": " + message : message);
}

void Cluster::abort(const std::exception& error) const {
  const Error cause = as_error(error);
  log::error_line(size_ > 1 ? describe(rank_) + ": " + cause.what() : cause.what());
  log::flush(/*patience_seconds=*/2);
  leave_job(cause.status(), /*has_peers=*/size_ > 1);
}

}  // namespace lockstep
