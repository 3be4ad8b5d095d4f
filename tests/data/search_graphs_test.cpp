#include "lockstep/data/search_graphs.h"

#include "data/load.h"
#include "support/files.h"

namespace lockstep::test {
namespace {

constexpr int kFar = 1000;

struct SearchedGraph {
  SearchedGraph(const SampleLayout& layout, const std::function<void(const Sample&)>& read) : buffer(layout, 1) {
    read(buffer.row(0));
    parents = values_in<std::int32_t>(buffer, field::kLabels);
    nodes = std::ranges::find(parents, kNoLabel) - parents.begin();
  }

  float at(const char* name, int64_t node, int64_t column, int64_t level = 0) const {
    const int64_t columns = buffer.layout().type_of(name).shape.back();
    return buffer.all<float>(name)[(level * std::ssize(parents) + node) * columns + column];
  }
  bool joined(int64_t one, int64_t other) const { return at(field::kEdges, one, other) == 1; }

  /// From the source, by relaxing every edge until nothing changes, with no search by levels.
  std::vector<int> distances() const {
    std::vector<int> distance(nodes);
    for (int64_t node = 0; node < nodes; ++node) distance[node] = at(field::kFeatures, node, 1) == 1 ? 0 : kFar;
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
      for (int64_t level = 0; level < buffer.layout().type_of(field::kReached).shape[0]; ++level) {
        const bool reached = distance[node] <= level;
        EXPECT_EQ(at(field::kReached, node, reached ? 1 : 0, level), 1);
        EXPECT_EQ(at(field::kParents, node, reached ? parents[node] : node, level), 1);
      }
    }
    return ties;
  }

  SampleBuffer buffer;
  std::vector<std::int32_t> parents;
  int64_t nodes;
};

TEST(SearchGraphs, AnswersAndHintsFollowFromTheShortestPathsWithTiesToTheLowestNode) {
  const Data data = load_data({{"type", "graph_transformer"}}, {{"type", "bfs"}, {"eval_samples", 40}, {"levels", 3}});
  std::map<int64_t, int> sizes;
  int ties = 0;
  for (int64_t position = 0; position < 300; ++position) {
    const SearchedGraph sample(data.layout, [&](const Sample& row) {
      data.train->read_augmented(0, {{5}, position}, row);
    });
    ties += sample.check();
    ++sizes[sample.nodes];
  }
  EXPECT_GT(ties, 100);
  EXPECT_EQ(sizes.size(), 13);
  EXPECT_EQ(sizes.begin()->first, 4);

  double density = 0;
  for (int64_t index = 0; index < data.eval_sets.at(0).samples->size(); ++index) {
    const SearchedGraph sample(data.eval_layout(),
                               [&](const Sample& row) { data.eval_sets.at(0).samples->read(index, row); });
    sample.check();
    EXPECT_EQ(sample.nodes, 64);
    EXPECT_EQ(sample.at(field::kFeatures, 48, 0), 0.75);
    for (int64_t other = 1; other < 64; ++other) density += sample.joined(0, other) ? 1. / 63 / 40 : 0;
  }
  EXPECT_NEAR(density, 0.317, 0.12);  // The mean of p squared, within three standard errors.
}

}  // namespace
}  // namespace lockstep::test
