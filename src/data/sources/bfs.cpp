// Random graphs and their breadth-first search, as the CLRS benchmark defines them (Veličković et al. 2022).

#include <numeric>

#include "data/source_keys.h"
#include "lockstep/data/search_graphs.h"

namespace lockstep::sources::bfs {
namespace {

/// A field of a sample as a matrix.
class Matrix {
 public:
  Matrix(const Sample& sample, const char* name, int64_t columns) : cells_(sample.get<float>(name)), columns_(columns) {
    std::ranges::fill(cells_, 0.0F);
  }

  float& operator()(int64_t row, int64_t column) const { return cells_[row * columns_ + column]; }

 private:
  std::span<float> cells_;
  int64_t columns_;
};

struct GraphSizes {
  int64_t min_nodes = 0;
  int64_t max_nodes = 0;
  int64_t levels = 0;  ///< The levels of the search that have hints.
};

class SearchGraphs final : public Dataset {
 public:
  SearchGraphs(int64_t size, const GraphSizes& sizes) : size_(size), sizes_(sizes) {}

  int64_t size() const override { return size_; }

  SampleLayout layout() const {
    const int64_t nodes = sizes_.max_nodes;
    return {{{field::kFeatures, f32({nodes, GraphSearcher::kNodeFeatures})},
             {field::kEdges, f32({nodes, nodes})},
             {field::kReached, f32({sizes_.levels + 1, nodes, 2})},
             {field::kParents, f32({sizes_.levels + 1, nodes, nodes})},
             {field::kLabels, i32({nodes}), /*holds_labels=*/true}}};
  }

  void read(int64_t index, const Sample& sample) const override {
    draw({random_stream(0, "graphs"), index}, /*even_positions=*/true, sample);
  }

  /// Draws a new graph for every position of the stream. Uneven node positions teach the model their order, and not
  /// their values, so that what it learns carries over to larger graphs.
  void read_augmented(int64_t /*index*/, const SampleRng& rng, const Sample& sample) const override {
    draw(rng, /*even_positions=*/false, sample);
  }

 private:
  void draw(const SampleRng& rng, bool even_positions, const Sample& sample) const {
    const RandomBits choices = rng.draw(0);
    const int64_t nodes = sizes_.min_nodes + choices.word[0] % (sizes_.max_nodes - sizes_.min_nodes + 1);
    const int64_t source = choices.word[1] % nodes;
    const float density = 0.1F * static_cast<float>(1 + choices.word[2] % 9);
    std::vector<float> positions(nodes);
    for (int64_t node = 0; node < nodes; ++node) {
      positions[node] = even_positions ? static_cast<float>(node) / static_cast<float>(nodes)
                                       : unit_interval(rng.draw(1 + node * (nodes + 1)).word[0]);
    }
    std::ranges::sort(positions);

    const Matrix features(sample, field::kFeatures, GraphSearcher::kNodeFeatures);
    const Matrix edges(sample, field::kEdges, sizes_.max_nodes);
    for (int64_t node = 0; node < nodes; ++node) {
      features(node, 0) = positions[node];
      features(node, 1) = node == source ? 1 : 0;
      edges(node, node) = 1;
      for (int64_t other = 0; other < node; ++other) {
        const RandomBits both_ways = rng.draw(1 + node * nodes + other);
        if (std::max(unit_interval(both_ways.word[0]), unit_interval(both_ways.word[1])) >= density) continue;
        edges(node, other) = edges(other, node) = 1;
      }
    }
    search(edges, nodes, source, sample);
  }

  /// Fills in the hints and the labels, level by level. A node's parent is its first neighbour that was reached a level
  /// earlier. Until then the node points to itself.
  void search(const Matrix& edges, int64_t nodes, int64_t source, const Sample& sample) const {
    const Matrix reached_hints(sample, field::kReached, 2);
    const Matrix parent_hints(sample, field::kParents, sizes_.max_nodes);
    std::vector<std::int32_t> parents(nodes);
    std::iota(parents.begin(), parents.end(), 0);
    std::vector<bool> reached(nodes);
    reached[source] = true;
    std::vector<bool> before;
    for (int64_t level = 0; level <= sizes_.levels || before != reached; ++level) {
      before = reached;
      for (int64_t node = 0; node < nodes; ++node) {
        if (level <= sizes_.levels) {
          reached_hints(level * sizes_.max_nodes + node, before[node] ? 1 : 0) = 1;
          parent_hints(level * sizes_.max_nodes + node, parents[node]) = 1;
        }
        for (std::int32_t other = 0; other < nodes && !reached[node]; ++other) {
          reached[node] = before[other] && edges(node, other) != 0;
          if (reached[node]) parents[node] = other;
        }
      }
    }
    sample.put_tokens(field::kLabels, parents);
  }

  int64_t size_;
  GraphSizes sizes_;
};

class BreadthFirstSearch final : public DataSource {
 public:
  BreadthFirstSearch(Keys& keys, const SourceContext& /*context*/) : counts_(read_sample_counts(keys, 1000)) {
    constexpr IntegerRange kNodes{.min = 2, .max = 1024};
    train_.max_nodes = keys.integer(
        {"max_nodes", "The most nodes of [a graph](research.md#breadth-first-search) in training"}, 16, kNodes);
    train_.min_nodes = keys.integer({"min_nodes", "The fewest nodes of a graph in training", "4, at most `max_nodes`"},
                                    std::min<int64_t>(4, train_.max_nodes), {.max = kNodes.max});
    if (train_.min_nodes > train_.max_nodes)
      refuse("{} must not be above {}", keys.placed_name("min_nodes"), keys.name("max_nodes"));
    eval_.min_nodes = eval_.max_nodes = keys.integer({"eval_nodes", "The nodes of a graph in evaluation"}, 64, kNodes);
    train_.levels = keys.integer({"levels", "The levels of the search that training unrolls"}, 6, {.max = 64});
  }

  Data load(DataIndex /*index*/, const LoadLimits& /*limits*/) const override {
    const auto train = std::make_shared<SearchGraphs>(counts_.train, train_);
    const auto eval = std::make_shared<SearchGraphs>(counts_.eval, eval_);
    return {.train = train,
            .eval_sets = only_set(counts_.eval > 0 ? eval : nullptr),
            .layout = train->layout(),
            .other_eval_layout = eval->layout()};
  }

 private:
  SampleCounts counts_;
  GraphSizes train_;
  GraphSizes eval_;
};

}  // namespace

SourceType type() {
  return {.name = "bfs",
          .holds = "graphs",
          .kinds = {ModelKind::kGraphSearcher},
          .read = SourceType::make<BreadthFirstSearch>};
}

}  // namespace lockstep::sources::bfs
