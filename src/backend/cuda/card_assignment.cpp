#include "lockstep/backend/cuda/card_assignment.h"

#include <algorithm>
#include <cstdlib>
#include <iterator>
#include <map>
#include <set>
#include <sstream>

#include "lockstep/core/log.h"
#include "lockstep/core/units.h"

namespace lockstep::cuda {
namespace {

/// Collective. Logs the first rank's warning that is not empty. Hosts are usually alike, so one stands for all.
void warn_once(const Cluster& cluster, const std::string& warning) {
  const std::vector<std::string> warnings = cluster.gather(warning);
  const auto first = std::ranges::find_if_not(warnings, &std::string::empty);
  if (first != warnings.end()) log::warning_line(*first);
}

}  // namespace

int card_of_rank(const std::vector<Card>& cards, const Cluster& cluster) {
  return cluster.rank_on_this_host() % static_cast<int>(cards.size());
}

void refuse_shared_cards(const std::vector<Card>& cards, const Cluster& cluster) {
  const int index = card_of_rank(cards, cluster);
  const char* host_id = std::getenv("NCCL_HOSTID");
  const std::vector<std::string> claims =
      cluster.gather(fmt::format("{} {} {}", cluster.host(), cards[index].uuid, host_id != nullptr ? host_id : ""));
  std::map<std::string, int> owners;
  for (int rank = 0; rank < cluster.size(); ++rank) {
    const int owner = owners.emplace(claims[rank], rank).first->second;
    if (owner == rank) continue;
    const std::string message = fmt::format(
        "{} would share card {} ({}) with {}, and sees {}; start one rank for each card, or give each a card of its "
        "own in CUDA_VISIBLE_DEVICES",
        cluster.describe(rank), index, cards[index].name, cluster.describe(owner), count_of(std::ssize(cards), "card"));
    throw SharedError(ExitStatus::kRefused, cluster.broadcast(message, rank));
  }
}

void warn_of_idle_and_hidden_cards(const std::vector<Card>& cards, const Cluster& cluster) {
  std::string seen_here;
  for (const Card& card : cards) seen_here += card.uuid + " ";
  std::set<std::string> seen;
  for (const std::string& uuids : cluster.gather_on_host(seen_here)) {
    std::istringstream words(uuids);
    seen.insert(std::istream_iterator<std::string>(words), {});
  }
  const std::vector<std::string> of_each_rank = cluster.gather_on_host(cards[card_of_rank(cards, cluster)].uuid);
  const std::set taken(of_each_rank.begin(), of_each_rank.end());

  const std::string idle = fmt::format(
      "no rank uses {} of the {} on {}; start a rank for each card, or name those to use in CUDA_VISIBLE_DEVICES",
      seen.size() - taken.size(), count_of(std::ssize(seen), "card"), cluster.host());
  warn_once(cluster, taken.size() < seen.size() ? idle : "");

  const auto is_seen_here = [&](const std::string& uuid) { return seen_here.find(uuid) != std::string::npos; };
  const bool hides = std::getenv("SLURM_JOB_ID") != nullptr && !std::ranges::all_of(taken, is_seen_here);
  const std::string hidden = fmt::format(
      "Slurm hides the cards of the other ranks on its host from {}, so NCCL may fail or go without NVLink; ask for "
      "--gpus-per-node in place of --gpus-per-task, and pass --gpu-bind=none",
      cluster.describe(cluster.rank()));
  warn_once(cluster, hides ? hidden : "");
}

}  // namespace lockstep::cuda
