// Random graphs and their breadth-first search, as the CLRS benchmark defines them (Veličković et al. 2022).

#include "lockstep/data/search_graphs.h"

#include <numeric>

#include "data/sources.h"

namespace lockstep {
namespace {

class SearchGraphs final : public Dataset {
 public:
  SearchGraphs(int64_t size, int64_t least_nodes, const SearchColumns& columns)
      : size_(size), least_nodes_(least_nodes), columns_(columns) {}

  int64_t size() const override { return size_; }
  SampleLayout layout() const { return {f32({columns_.nodes, columns_.width()}), {columns_.nodes}}; }

  void read(int64_t index, std::span<std::byte> input, std::span<std::int32_t> labels) const override {
    draw({random_stream(0, "graphs"), index}, /*even_positions=*/true, input, labels);
  }

  /// A new graph for every position of the stream. Uneven positions teach their order, and not their values, so that it
  /// carries over to larger graphs.
  void read_augmented(int64_t /*index*/, const Chance& chance, std::span<std::byte> input,
                      std::span<std::int32_t> labels) const override {
    draw(chance, /*even_positions=*/false, input, labels);
  }

 private:
  void draw(const Chance& chance, bool even_positions, std::span<std::byte> input,
            std::span<std::int32_t> labels) const {
    const RandomBits choices = chance.draw(0);
    const int64_t nodes = least_nodes_ + choices.word[0] % (columns_.nodes - least_nodes_ + 1);
    const int64_t source = choices.word[1] % nodes;
    const float density = 0.1F * static_cast<float>(1 + choices.word[2] % 9);

    std::vector<float> positions(nodes);
    for (int64_t node = 0; node < nodes; ++node) {
      positions[node] = even_positions ? static_cast<float>(node) / static_cast<float>(nodes)
                                       : unit_interval(chance.draw(1 + node * (nodes + 1)).word[0]);
    }
    std::ranges::sort(positions);

    std::vector<float> table(columns_.nodes * columns_.width());
    for (int64_t node = 0; node < nodes; ++node) {
      cell(table, node, 0) = positions[node];
      cell(table, node, 1) = node == source ? 1 : 0;
      cell(table, node, SearchColumns::kEdges + node) = 1;
      for (int64_t other = 0; other < node; ++other) {
        const RandomBits both_ways = chance.draw(1 + node * nodes + other);
        if (std::max(unit_interval(both_ways.word[0]), unit_interval(both_ways.word[1])) >= density) continue;
        cell(table, node, SearchColumns::kEdges + other) = cell(table, other, SearchColumns::kEdges + node) = 1;
      }
    }
    std::ranges::fill(labels, kNoLabel);
    search(table, source, labels.first(nodes));
    std::ranges::copy(std::as_bytes(std::span(table)), input.begin());
  }

  /// Level by level. A node takes the first neighbour that was reached before, and until then points to itself.
  void search(std::vector<float>& table, int64_t source, std::span<std::int32_t> parents) const {
    const int64_t nodes = std::ssize(parents);
    std::iota(parents.begin(), parents.end(), 0);
    std::vector<bool> reached(nodes);
    reached[source] = true;
    std::vector<bool> before;
    for (int64_t level = 0; level <= columns_.levels || before != reached; ++level) {
      before = reached;
      for (int64_t node = 0; node < nodes; ++node) {
        if (level <= columns_.levels) {
          cell(table, node, columns_.reached(level) + (before[node] ? 1 : 0)) = 1;
          cell(table, node, columns_.parent(level) + parents[node]) = 1;
        }
        for (std::int32_t other = 0; other < nodes && !reached[node]; ++other) {
          reached[node] = before[other] && cell(table, node, SearchColumns::kEdges + other) != 0;
          if (reached[node]) parents[node] = other;
        }
      }
    }
  }

  float& cell(std::vector<float>& table, int64_t node, int64_t column) const {
    return table[node * columns_.width() + column];
  }

  int64_t size_;
  int64_t least_nodes_;
  SearchColumns columns_;
};

}  // namespace

Data load_source(const SearchGraphsConfig& config, int64_t /*memory_limit*/) {
  auto train =
      std::make_unique<SearchGraphs>(config.samples, config.min_nodes, SearchColumns{config.max_nodes, config.levels});
  auto eval =
      std::make_unique<SearchGraphs>(config.eval_samples, config.eval_nodes, SearchColumns{config.eval_nodes, 0});
  Data data{.layout = train->layout(), .other_eval_layout = eval->layout()};
  data.train = std::move(train);
  if (config.eval_samples > 0) data.eval = std::move(eval);
  return data;
}

}  // namespace lockstep
