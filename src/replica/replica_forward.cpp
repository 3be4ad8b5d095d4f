// The work of a replica that needs only the forward pass: evaluation and inference.

#include <algorithm>

#include "lockstep/replica/replica.h"

namespace lockstep {
namespace {

/// Collective. Each rank's elements, in the order of the ranks.
template <class T>
std::vector<std::vector<T>> gather_elements(const Cluster& cluster, std::vector<T> own) {
  std::vector<std::vector<T>> all;
  if (cluster.size() == 1) {
    all.push_back(std::move(own));
    return all;
  }
  for (const std::string& bytes : cluster.gather({reinterpret_cast<const char*>(own.data()), own.size() * sizeof(T)})) {
    std::ranges::copy(std::as_bytes(std::span(bytes)),
                      std::as_writable_bytes(std::span(all.emplace_back(bytes.size() / sizeof(T)))).begin());
  }
  return all;
}

}  // namespace

std::optional<MetricSums> Replica::evaluate(const EvaluationSet& set, int64_t phase,
                                            const std::function<bool()>& must_stop) {
  const BatchSplit split = split_of(task_.eval_data(set, phase).size());
  BatchStream batches(task_.eval_data(set, phase), task_.data.eval_layout(), split, 0, std::nullopt, loader_threads_);
  MetricSums sums;
  for (const std::string& name : plan_.metric_names) {
    const Value& result = plan_.evaluate.front().results[1 + sums.metrics.size()];
    sums.metrics.emplace_back(name, std::vector<double>(result.shape().elements()));
  }

  if (!set.questions.empty()) sums.sample_losses.resize(set.samples->size());
  if (plan_.logits_result && task_.phases.empty()) sums.classes.emplace(*task_.config.model->as<Classifier>());
  const int64_t most_micro_batches = cluster_.max(split.micro_batches());
  for (int64_t index = 0; index < most_micro_batches; ++index) {
    if (must_stop()) return {};
    std::exception_ptr failure;
    const Batch* next = index < split.micro_batches() ? &batches.next(failure) : nullptr;
    share_failure(failure);
    if (next == nullptr) continue;
    const Batch& batch = upload(*next);
    const Program& program = plan_.evaluate[batch.length_bucket];
    evaluate_[batch.length_bucket]->run();
    MetricSums more{static_cast<double>(batch.real_rows), executor_.read_floats(program, 0).front()};
    for (std::size_t index = 1; index <= plan_.metric_names.size(); ++index) {
      const std::vector<float> values = executor_.read_floats(program, index);
      more.metrics.emplace_back("", std::vector<double>(values.begin(), values.end()));
    }
    sums.add(more);
    if (!set.questions.empty()) add_sample_losses(program, batch, sums.sample_losses);
    if (sums.classes) tally_classes(program, batch, *set.samples, *sums.classes);
  }

  for (double* total : {&sums.samples, &sums.count}) cluster_.sum(std::span(total, 1));
  for (auto& metric : sums.metrics) cluster_.sum(metric.second);
  if (!set.questions.empty()) cluster_.sum(sums.sample_losses);
  if (sums.classes) merge_tallies(*sums.classes);
  return sums;
}

void Replica::add_sample_losses(const Program& program, const Batch& batch, std::vector<double>& losses) {
  const int64_t length = batch.samples.layout().type_of(field::kLabels).shape.elements();
  int64_t token = 0;
  for (std::size_t result = 1 + plan_.metric_names.size(); result < program.results.size(); ++result) {
    for (const float loss : executor_.read_floats(program, result)) {
      if (const int64_t row = token++ / length; row < batch.real_rows) losses[batch.positions[row]] += loss;
    }
  }
}

void Replica::tally_classes(const Program& program, const Batch& batch, const Dataset& samples, ClassTally& tally) {
  const std::vector<float> logits = executor_.read_floats(program, plan_.logits_result.value());
  for (int64_t row = 0; row < batch.real_rows; ++row) {
    const int64_t sample = batch.positions[row];
    tally.add(sample, samples.labels(sample), std::span(logits).subspan(row * tally.classes(), tally.classes()));
  }
}

void Replica::merge_tallies(ClassTally& tally) const {
  cluster_.sum(tally.counts);
  for (const std::vector<Guess>& of_rank : gather_elements(cluster_, std::exchange(tally.guesses, {})))
    tally.guesses.insert(tally.guesses.end(), of_rank.begin(), of_rank.end());
  std::ranges::stable_sort(tally.guesses, {}, &Guess::sample);
}

bool Replica::infer(const Dataset& samples, const UseOutput& use, const std::function<bool()>& must_stop) {
  const BatchSplit split = split_of(samples.size());
  BatchStream batches(samples, task_.data.eval_layout(), split, 0, std::nullopt, loader_threads_);
  const int64_t most_micro_batches = cluster_.max(split.micro_batches());
  for (int64_t index = 0; index < most_micro_batches; ++index) {
    if (must_stop()) return false;
    std::exception_ptr failure;
    const Batch* batch = index < split.micro_batches() ? &batches.next(failure) : nullptr;
    share_failure(failure);
    std::vector<int64_t> own_samples;
    std::vector<float> own_outputs;
    if (batch != nullptr) {
      const Program& program = plan_.evaluate[upload(*batch).length_bucket];
      evaluate_[batch->length_bucket]->run();
      own_samples.assign(batch->positions.begin(), batch->positions.begin() + batch->real_rows);
      own_outputs = executor_.read_floats(program, program.results.size() - 1);
    }
    // Micro-batches go to the ranks round-robin, so the ranks' order is the samples'.
    const auto numbers = gather_elements(cluster_, std::move(own_samples));
    const auto outputs = gather_elements(cluster_, std::move(own_outputs));
    cluster_.on_root([&] {
      for (int rank = 0; rank < cluster_.size(); ++rank) {
        const std::size_t width = outputs[rank].size() / plan_.options.micro_batch_size;
        for (std::size_t row = 0; row < numbers[rank].size(); ++row)
          use(numbers[rank][row], std::span(outputs[rank]).subspan(row * width, width));
      }
    });
  }
  return true;
}

}  // namespace lockstep
