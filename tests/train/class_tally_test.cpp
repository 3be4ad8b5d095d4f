#include "lockstep/tasks/class_tally.h"

#include "lockstep/config/config.h"
#include "support/files.h"

namespace lockstep::test {
namespace {

// scripts/peers/make_vision.py made the file, with scikit-learn.
TEST(ClassTally, GivesScikitLearnsScores) {
  const Json given = Json::parse(read_file(source_path("tests/data/vision/scores.json")));
  for (const bool multi_label : {false, true}) {
    const Config config =
        Config::from_json({{"model", {{"type", "resnet"}, {"classes", 7}, {"multi_label", multi_label}}},
                           {"data", {{"type", "fake"}}},
                           {"train", {{"steps", 1}}}});
    ClassTally tally(*config.model->as<Classifier>());
    for (int sample = 0; sample < std::ssize(given["logits"]); ++sample) {
      const Json labels = multi_label ? given["several_labels"][sample] : Json::array({given["labels"][sample]});
      tally.add(sample, labels.get<std::vector<std::int32_t>>(), given["logits"][sample].get<std::vector<float>>());
    }
    for (const auto& score : given[multi_label ? "of_several" : "of_one"].items())
      EXPECT_NEAR(tally.record().number(score.key()), score.value(), 1e-12) << score.key();
  }
}

}  // namespace
}  // namespace lockstep::test
