#pragma once

#include <span>
#include <vector>

#include "lockstep/model/kinds.h"
#include "lockstep/report/record.h"

namespace lockstep {

/// A softmax of the logits, or for several labels the sigmoid of each.
std::vector<double> class_probabilities(std::span<const float> logits, bool multi_label);
/// The `count` likeliest classes, the likeliest first. Of equal ones the lower comes first, and a NaN is last.
std::vector<std::int32_t> likeliest_classes(std::span<const float> logits, int64_t count);

/// A class that is predicted for a sample. With several labels, a sample has a guess for each predicted class, or one
/// with the label -1.
struct Guess {
  int64_t sample = 0;
  std::int32_t label = 0;
  float probability = 0;
  float loss = 0;             ///< The sample's.
  std::int32_t is_right = 0;  ///< Whether all of the sample's predicted classes are its labels.
};

/// What a classifier has predicted in an evaluation, by class and by sample.
class ClassTally {
 public:
  explicit ClassTally(const Classifier& model);

  void add(int64_t sample, std::span<const std::int32_t> labels, std::span<const float> logits);

  /// The samples that have a label, those for which it is predicted, and those with both.
  double actual(int64_t label) const { return counts[kTotals + 3 * label]; }
  double predicted(int64_t label) const { return counts[kTotals + 3 * label + 1]; }
  double hits(int64_t label) const { return counts[kTotals + 3 * label + 2]; }
  int64_t classes() const { return (std::ssize(counts) - kTotals) / 3; }

  /// The metrics of an `eval` record, but for those that the graph sums. Classes with no sample do not count.
  Record record() const;
  /// Empty unless some class has samples and is never predicted.
  std::string describe_unpredicted(const Classifier& model) const;

  std::vector<double> counts;  ///< Adding these up merges the tallies of several ranks.
  std::vector<Guess> guesses;

 private:
  enum Total : std::uint8_t { kSamples, kAllRight, kInTopFive, kTotals };

  bool multi_label_;
};

}  // namespace lockstep
