#include "train/class_results.h"

#include <fmt/ranges.h>

#include <numeric>

#include "lockstep/core/activity.h"
#include "lockstep/core/log.h"
#include "lockstep/data/batch_stream.h"
#include "lockstep/formats/base64.h"
#include "lockstep/formats/file.h"
#include "lockstep/image/edits.h"
#include "lockstep/report/csv.h"
#include "lockstep/saved/run_files.h"

namespace lockstep {
namespace {

// These bound the size of the report, whatever the data.
constexpr std::size_t kMostReportedSets = 4;
constexpr std::size_t kMostTabledClasses = 1000;
constexpr std::size_t kMostConfusedClasses = 24;
constexpr std::size_t kMostPictures = 24;
constexpr int64_t kPictureSide = 144;

/// The guesses for one sample.
using Guesses = std::span<const Guess>;

std::vector<Guesses> by_sample(const ClassTally& tally) {
  std::vector<Guesses> samples;
  for (auto first = tally.guesses.begin(); first != tally.guesses.end();) {
    const auto end = std::ranges::upper_bound(first, tally.guesses.end(), first->sample, {}, &Guess::sample);
    samples.emplace_back(first, end);
    first = end;
  }
  return samples;
}

std::string names_of(const Classifier& model, const std::vector<std::int32_t>& labels) {
  std::vector<std::string> names;
  for (const std::int32_t label : labels) {
    if (label != kNoLabel) names.push_back(model.name_of(label));
  }
  return fmt::format("{}", fmt::join(names, "|"));
}

std::string names_of(const Classifier& model, Guesses guesses) {
  std::vector<std::int32_t> labels(guesses.size());
  std::ranges::transform(guesses, labels.begin(), &Guess::label);
  return names_of(model, labels);
}

std::string shortened(const std::string& name) { return fmt::format("{:.100}", name); }

std::string predictions_csv(const Task& task, const std::vector<ClassTally>& tallies) {
  const Classifier& model = *task.config.model->as<Classifier>();
  const bool has_sets = !task.data.eval_sets.front().name.empty();
  std::string csv = fmt::format("file,label,prediction,probability,correct{}\r\n", has_sets ? ",set" : "");
  for (std::size_t index = 0; index < tallies.size(); ++index) {
    const EvaluationSet& set = task.data.eval_sets[index];
    for (const Guesses guesses : by_sample(tallies[index])) {
      activity::pulse();
      const Guess& first = guesses.front();
      csv +=
          fmt::format("{},{},{},{:.4f},{}{}\r\n", csv_text(set.samples->name(first.sample)),
                      csv_text(names_of(model, set.samples->labels(first.sample))), csv_text(names_of(model, guesses)),
                      first.probability, first.is_right, has_sets ? "," + csv_text(set.name) : "");
    }
  }
  return csv;
}

/// The classes that have samples or predictions, the lowest recall first.
std::vector<Record> class_table(const Task& task, const ClassTally& tally) {
  std::vector<int64_t> labels(tally.classes());
  std::iota(labels.begin(), labels.end(), 0);
  std::erase_if(labels, [&](int64_t label) { return tally.actual(label) + tally.predicted(label) == 0; });
  std::ranges::stable_sort(
      labels, {}, [&](int64_t label) { return tally.actual(label) > 0 ? tally.hits(label) / tally.actual(label) : 2; });
  std::vector<Record> rows;
  for (const int64_t label : std::span(labels).first(std::min(kMostTabledClasses, labels.size()))) {
    rows.push_back({{"name", shortened(task.config.model->as<Classifier>()->name_of(label))},
                    {"training", task.class_counts.empty() ? 0 : task.class_counts[label]},
                    {"actual", tally.actual(label)},
                    {"predicted", tally.predicted(label)},
                    {"hits", tally.hits(label)}});
  }
  return rows;
}

/// All classes if they are few, and else those of the commonest confusions. The last column is for all other classes.
Record confusion_matrix(const Classifier& model, const Dataset& samples, const ClassTally& tally) {
  std::map<std::pair<std::int32_t, std::int32_t>, int64_t> counts;
  for (const Guess& guess : tally.guesses) ++counts[{samples.label(guess.sample), guess.label}];
  std::vector cells(counts.begin(), counts.end());
  std::vector<std::size_t> order(cells.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, {}, [&](std::size_t at) {
    return std::pair(cells[at].first.first == cells[at].first.second, -cells[at].second);
  });
  std::map<std::int32_t, std::size_t> places;
  for (const std::size_t at : order) {
    for (const std::int32_t label : {cells[at].first.first, cells[at].first.second}) {
      if (places.size() < kMostConfusedClasses) places[label];
    }
  }

  std::vector<std::string> names;
  for (auto& [label, place] : places) {
    place = names.size();
    names.push_back(shortened(model.name_of(label)));
  }
  std::vector rows(names.size(), std::vector<double>(names.size() + 1));
  for (const auto& [pair, count] : counts) {
    if (!places.contains(pair.first)) continue;
    rows[places.at(pair.first)][places.contains(pair.second) ? places.at(pair.second) : names.size()] +=
        static_cast<double>(count);
  }
  return {{"names", Record::list(names)}, {"rows", Record::list(rows)}};
}

std::string picture_of(const Sample& sample) {
  const Shape& shape = sample.layout().type_of(field::kImage).shape;
  const image::Canvas canvas(sample.bytes(field::kImage), {shape[0], shape[1]});
  if (sample.layout().has(field::kErased)) {  // The device erases after normalizing, so the box is only marked here.
    const std::span box = sample.get<std::int32_t>(field::kErased);
    for (int64_t y = box[0]; y < box[0] + box[2]; ++y)
      std::ranges::fill(canvas.row(y).subspan(box[1] * canvas.channels, box[3] * canvas.channels), 128);
  }
  return to_base64(image::jpeg_thumbnail(canvas, kPictureSide));
}

std::vector<Record> worst_mistakes(const Task& task, const Dataset& samples, const ClassTally& tally) {
  const Classifier& model = *task.config.model->as<Classifier>();
  std::vector<Guesses> wrong = by_sample(tally);
  std::erase_if(wrong, [](Guesses guesses) { return guesses.front().is_right != 0; });
  std::ranges::stable_sort(wrong, std::greater{}, [](Guesses guesses) { return guesses.front().loss; });
  std::vector<Record> mistakes;
  SampleBuffer buffer(task.data.eval_layout(), 1);
  for (const Guesses guesses : std::span(wrong).first(std::min(kMostPictures, wrong.size()))) {
    activity::pulse();
    const int64_t sample = guesses.front().sample;
    Record& mistake = mistakes.emplace_back(Record{{"file", samples.name(sample)},
                                                   {"label", shortened(names_of(model, samples.labels(sample)))},
                                                   {"predicted", shortened(names_of(model, guesses))},
                                                   {"probability", double{guesses.front().probability}}});
    if (!task.config.train.images.reports_images) continue;
    samples.read(sample, buffer.row(0));
    mistake.add("jpeg", picture_of(buffer.row(0)));
  }
  return mistakes;
}

/// The first images of the run, augmented and mixed as they were in training.
std::vector<Record> augmented_images(const Task& task) {
  const TrainConfig& train = task.config.train;
  const Classifier& model = *task.config.model->as<Classifier>();
  const Dataset& images = *task.data.train;
  const SampleLayout& layout = task.data.layout;
  BatchStream stream(images, layout, {.batch_size = train.batch_size, .micro_batch_size = 1}, 0, train.seed);
  std::vector<Record> sheet;
  for (std::size_t place = 0; place < kMostPictures && train.images.reports_images; ++place) {
    Batch batch = stream.next();
    if (batch.real_rows == 0) continue;
    const Sample sample = batch.samples.row(0);
    std::vector labels{sample.get<std::int32_t>(field::kLabels)[0]};
    if (layout.mixing.is_on() && sample.get<float>(field::kPartnerWeight)[0] > 0)
      labels.push_back(sample.get<std::int32_t>(field::kPartnerLabels)[0]);
    if (model.multi_label)
      labels = images.labels(images.sample_at_position(batch.positions[0] / layout.mixing.repeats, train.seed));
    sheet.push_back({{"label", shortened(names_of(model, labels))}, {"jpeg", picture_of(sample)}});
  }
  return sheet;
}

Record describe_classes(const Task& task, int64_t step, const std::vector<ClassTally>& tallies) {
  const Classifier& model = *task.config.model->as<Classifier>();
  std::vector<Record> sets;
  for (std::size_t index = 0; index < std::min(kMostReportedSets, tallies.size()); ++index) {
    const EvaluationSet& set = task.data.eval_sets[index];
    const ClassTally& tally = tallies[index];
    int64_t class_count = 0;
    for (int64_t label = 0; label < tally.classes(); ++label)
      class_count += tally.actual(label) + tally.predicted(label) > 0 ? 1 : 0;
    sets.push_back({{"name", set.name},
                    {"class_count", class_count},
                    {"classes", Record::list(class_table(task, tally))},
                    {"mistakes", Record::list(worst_mistakes(task, *set.samples, tally))}});
    if (!model.multi_label) sets.back().add("confusion", confusion_matrix(model, *set.samples, tally).nested());
  }
  return {{"step", step}, {"sets", Record::list(sets)}, {"augmented", Record::list(augmented_images(task))}};
}

}  // namespace

void write_class_results(const Path& folder, const Task& task, int64_t step, const std::vector<ClassTally>& tallies) {
  if (task.config.model->as<ImageClassifier>() == nullptr) return;
  try {
    if (!tallies.empty()) replace_file(folder / kPredictions, predictions_csv(task, tallies));
    replace_file(folder / kClasses, describe_classes(task, step, tallies).json() + "\n");
  } catch (const Error& error) {
    log::warn("the results by class of step {} are not written: {}", step, error.what());
  }
}

}  // namespace lockstep
