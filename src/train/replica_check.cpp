#include "train/replica_check.h"

#include <algorithm>
#include <map>

#include "lockstep/core/activity.h"
#include "lockstep/formats/checksum.h"
#include "lockstep/replica/weights.h"

namespace lockstep {
namespace {

/// Compares the checksums of the ranks `first`, `first + stride` and so on, and takes the majority to be right.
void require_agreement(const std::vector<std::string>& checksums, int first, int stride, const Cluster& cluster,
                       int64_t step) {
  std::map<std::string, int> votes;
  for (int rank = first; rank < cluster.size(); rank += stride) ++votes[checksums[rank]];
  if (votes.size() == 1) return;
  int odd = first;
  for (int rank = first; rank < cluster.size(); rank += stride) {
    if (votes[checksums[rank]] <= votes[checksums[odd]]) odd = rank;
  }
  throw SharedError(
      ExitStatus::kFailed,
      fmt::format("step {}: the weights of {} differ from the other ranks', and were not saved; run `lockstep "
                  "doctor` there, then start the same command again",
                  step, cluster.describe(odd)));
}

}  // namespace

void check_replicas(Replica& replica, const Cluster& cluster, int64_t step) {
  constexpr int64_t kMostAtOnce = kPieceBytes / sizeof(float);
  Digest of_whole;
  Digest of_shares;
  cluster.together([&] {
    std::vector<float> buffer;
    for (const auto& tensor : saved_model_tensors(replica.plan().states)) {
      const State& state = replica.plan().states.at(tensor.first);
      const ElementRange own = state.own_elements();
      for (int64_t first = own.begin; first < own.end; first += kMostAtOnce) {
        buffer.resize(std::min(kMostAtOnce, own.end - first));
        replica.executor().read_floats(state, buffer, first);
        if (cluster.size() > 1) (state.is_sharded() ? of_shares : of_whole).add(std::as_bytes(std::span(buffer)));
        activity::pulse();
        if (all_finite(buffer)) continue;
        fail("step {}: training diverged: {} is not finite, and was not saved; lower optimizer.learning_rate", step,
             state.name);
      }
    }
  });

  require_agreement(cluster.gather(std::to_string(of_whole.crc32)), 0, 1, cluster, step);
  const std::vector<std::string> checksums = cluster.gather(std::to_string(of_shares.crc32));
  const int shares = replica.plan().options.sharding.ranks;
  for (int share = 0; share < shares; ++share) require_agreement(checksums, share, shares, cluster, step);
}

}  // namespace lockstep
