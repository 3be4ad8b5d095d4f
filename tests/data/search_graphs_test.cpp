#include "lockstep/data/search_graphs.h"

#include "support/files.h"

namespace lockstep::test {
namespace {

constexpr int kFar = 1000;

struct SearchedGraph {
  SearchedGraph(const SearchColumns& columns,
                const std::function<void(std::span<std::byte>, std::span<std::int32_t>)>& read)
      : columns(columns), cells(columns.nodes * columns.width()), parents(columns.nodes) {
    read(std::as_writable_bytes(std::span(cells)), parents);
    nodes = std::ranges::find(parents, kNoLabel) - parents.begin();
  }

  float at(int64_t node, int64_t column) const { return cells[node * columns.width() + column]; }
  bool joined(int64_t one, int64_t other) const { return at(one, SearchColumns::kEdges + other) == 1; }

  /// From the source, by relaxing every edge until nothing changes, with no search by levels.
  std::vector<int> distances() const {
    std::vector<int> distance(nodes);
    for (int64_t node = 0; node < nodes; ++node) distance[node] = at(node, 1) == 1 ? 0 : kFar;
    for (std::vector<int> before; std::exchange(before, distance) != distance;) {
      for (int64_t pair = 0; pair < nodes * nodes; ++pair) {
        if (joined(pair / nodes, pair % nodes))
          distance[pair / nodes] = std::min(distance[pair / nodes], distance[pair % nodes] + 1);
      }
    }
    return distance;
  }

  /// Checks the labels and the hints. Returns how many nodes had a choice of parents.
  int check() const {
    const std::vector<int> distance = distances();
    EXPECT_EQ(std::ranges::count(distance, 0), 1);
    int ties = 0;
    for (int64_t node = 0; node < nodes; ++node) {
      std::vector<int64_t> nearer;
      for (int64_t other = 0; other < nodes; ++other) {
        if (joined(other, node) && distance[other] + 1 == distance[node]) nearer.push_back(other);
      }
      ties += nearer.size() > 1 ? 1 : 0;
      EXPECT_EQ(parents[node], nearer.empty() ? node : nearer.front());
      for (int64_t level = 0; level <= columns.levels; ++level) {
        const bool reached = distance[node] <= level;
        EXPECT_EQ(at(node, columns.reached(level) + (reached ? 1 : 0)), 1);
        EXPECT_EQ(at(node, columns.parent(level) + (reached ? parents[node] : node)), 1);
      }
    }
    return ties;
  }

  SearchColumns columns;
  std::vector<float> cells;
  std::vector<std::int32_t> parents;
  int64_t nodes;
};

TEST(SearchGraphs, AnswersAndHintsFollowFromTheShortestPathsWithTiesToTheLowestNode) {
  const Data data = load_data(SearchGraphsConfig{1000, 40, 4, 16, 64, 3}, int64_t{1} << 30);
  std::map<int64_t, int> sizes;
  int ties = 0;
  for (int64_t position = 0; position < 300; ++position) {
    const SearchedGraph sample({16, 3}, [&](auto input, auto labels) {
      data.train->read_augmented(0, {{5}, position}, input, labels);
    });
    ties += sample.check();
    ++sizes[sample.nodes];
  }
  EXPECT_GT(ties, 100);
  EXPECT_EQ(sizes.size(), 13);
  EXPECT_EQ(sizes.begin()->first, 4);

  double density = 0;
  for (int64_t index = 0; index < data.eval->size(); ++index) {
    const SearchedGraph sample({64, 0}, [&](auto input, auto labels) { data.eval->read(index, input, labels); });
    sample.check();
    EXPECT_EQ(sample.nodes, 64);
    EXPECT_EQ(sample.at(48, 0), 0.75);
    for (int64_t other = 1; other < 64; ++other) density += sample.joined(0, other) ? 1. / 63 / 40 : 0;
  }
  EXPECT_NEAR(density, 0.317, 0.12);  // The mean of p squared, within three standard errors.
}

}  // namespace
}  // namespace lockstep::test
