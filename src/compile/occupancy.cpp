#include "compile/occupancy.h"

#include <algorithm>
#include <numeric>

namespace lockstep {
namespace {

void add_run(std::map<int64_t, int64_t>& runs, Interval added) {
  auto next = runs.upper_bound(added.begin);
  const bool joins_previous = next != runs.begin() && std::prev(next)->second >= added.begin;
  int64_t& end = (joins_previous ? std::prev(next) : runs.emplace_hint(next, added.begin, added.end))->second;
  for (end = std::max(end, added.end); next != runs.end() && next->first <= end; next = runs.erase(next)) {
    end = std::max(end, next->second);
  }
}

/// The end of the last run that overlaps `wanted`, or else where `wanted` begins.
int64_t skip_runs(const std::map<int64_t, int64_t>& runs, Interval wanted) {
  const auto next = runs.lower_bound(wanted.end);
  return next == runs.begin() ? wanted.begin : std::max(wanted.begin, std::prev(next)->second);
}

}  // namespace

template <class Visit>
void Occupancy::descend(std::size_t node, Interval times, Interval life, const Visit& visit) {
  if (life.end <= times.begin || times.end <= life.begin) return;
  const bool is_covered = life.begin <= times.begin && times.end <= life.end;
  visit(nodes_[node], is_covered);
  if (is_covered) return;
  const int64_t middle = std::midpoint(times.begin, times.end);
  descend(2 * node, {times.begin, middle}, life, visit);
  descend(2 * node + 1, {middle, times.end}, life, visit);
}

int64_t Occupancy::take_lowest(Interval life, int64_t bytes) {
  std::vector<const Runs*> in_the_way;
  descend(1, {0, times_}, life, [&](const TreeNode& node, bool is_covered) {
    const Runs& runs = is_covered ? node.ever : node.throughout;
    if (!runs.empty()) in_the_way.push_back(&runs);
  });
  int64_t offset = 0;
  for (int64_t tried = -1; tried != offset;) {
    tried = offset;
    for (const Runs* runs : in_the_way) offset = skip_runs(*runs, {offset, offset + bytes});
  }
  descend(1, {0, times_}, life, [&](TreeNode& node, bool is_covered) {
    add_run(node.ever, {offset, offset + bytes});
    if (is_covered) add_run(node.throughout, {offset, offset + bytes});
  });
  return offset;
}

}  // namespace lockstep
