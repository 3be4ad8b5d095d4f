#include <cmath>
#include <numeric>
#include <sstream>

#include "e2e/program.h"

namespace lockstep::test {
namespace {

class Debugging : public Program {
 protected:
  static Words job(const std::string& name, const std::string& folder) {
    return Words{"train", config(name), "--output", folder, "--threads", "1", "--precision", "f32"} +
           set({"train.steps=3", "train.batch_size=5", "data.eval_samples=3"});
  }

  std::map<std::string, std::vector<float>> weights(const std::string& folder) const {
    return read_f32_tensors(newest_checkpoint(folder) / "model.safetensors");
  }
};

TEST_F(Debugging, OpByOpEveryKindOfModelTrainsToTheSameWeights) {
  const auto text = [](const std::string& type) {
    return std::pair{"smoke_transformer",
                     set({R"(model={"layers": 2, "width": 16, "context": 12})", "model.type=" + type})};
  };
  const std::vector<std::pair<const char*, Words>> models{
      {"smoke_resnet", Words{"--ranks", "2"} + set({"data.image_size=6"})},
      {"smoke_resnet", set({R"(model={"type": "vit", "layers": 1, "width": 16, "patch": 8, "prompts": {}})",
                            "continual.tasks=2", "data.eval_samples=40"})},
      {"clrs_bfs", set({"data.eval_nodes=8", "model.steps=2"})},
      text("gpt"),
      text("llama"),
      text("reformer"),
      text("seq2seq")};
  for (const auto& [name, model] : models) {
    lockstep(job(name, "plain") + model + Words{"--fresh"}).result();
    lockstep(job(name, "checked") + model + Words{"--fresh", "--debug"}).result();
    EXPECT_TRUE(weights("checked") == weights("plain")) << model.back();
  }
}

TEST_F(Debugging, ItStopsAtTheFirstLayerThatIsNotFinite) {
  // The first step blows up one layer's weights and no other's.
  const Words blown = set({"optimizer.learning_rate=1e9", "optimizer.weight_decay=1e9", "train.steps=9",
                           R"(model.freeze=["*", "!stage2.block0.second.conv"])"});
  EXPECT_THAT(lockstep(job("smoke_resnet", "run") + blown + Words{"--debug"}).error(1),
              testing::ContainsRegex(R"(step [2-9]: stage2.block0.second.conv[a-z.]* \([a-z_]+\) is the first)"));
}

TEST_F(Debugging, ADumpHoldsWhatTheStepComputed) {
  const Words sgd = set({R"(optimizer={"type": "sgd", "learning_rate": 1, "momentum": 0, "weight_decay": 0})",
                         R"(schedule={"type": "constant"})", "data.image_size=6"});
  lockstep(job("smoke_resnet", "run") + sgd + Words{"--stop-after", "1"}).result();
  const auto before = weights("run");
  lockstep(job("smoke_resnet", "run") + sgd + Words{"--stop-after", "2", "--dump", "head", "--dump", "st?m"}).result();
  const auto dump = read_f32_tensors(scratch / "run/dump-00000002.safetensors");
  const auto after = weights("run");
  for (const std::string name : {"head.bias", "stem.conv.weight"}) {
    for (std::size_t at = 0; at < before.at(name).size(); ++at) {
      EXPECT_NEAR(dump.at("gradient/" + name).at(at), before.at(name)[at] - after.at(name)[at], 1e-6) << name;
    }
  }
  EXPECT_EQ(dump.at("activation_gradient/stem.conv").size(), 5 * 6 * 6 * 16);
  EXPECT_FALSE(dump.contains("activation/pool"));

  // The gradient of the mean cross-entropy is the softmax, less 1 at the label, over the samples.
  for (int sample = 0; sample < 5; ++sample) {
    const auto logits = std::span(dump.at("activation/head")).subspan(10 * sample, 10);
    const double sum = std::transform_reduce(logits.begin(), logits.end(), 0., std::plus{}, expf);
    for (int label = 0; label < 10; ++label) {
      const double gradient = 5 * dump.at("activation_gradient/head").at(10 * sample + label);
      EXPECT_NEAR(gradient + (gradient < 0 ? 1 : 0), std::exp(logits[label]) / sum, 1e-5);
    }
  }
}

TEST_F(Debugging, ADumpOfEverythingWorksOnSeveralRanksAndAWrongOneIsRefused) {
  const Words gpt = job("smoke_transformer", "run") + set({"train.micro_batch_size=1", "train.recompute=true"});
  EXPECT_THAT(lockstep(gpt + Words{"--dump", "blok0"}).error(), HasSubstr(R"(--dump "blok0" matches no layer)"));
  EXPECT_THAT(lockstep(gpt + Words{"--dump", "*", "--dump-step", "4"}).error(), HasSubstr("1 to 3, got 4"));
  lockstep(gpt + Words{"--dump", "*", "--dump-step", "3"}, 2).result();
  const auto dump = read_f32_tensors(scratch / "run/dump-00000003.safetensors");
  for (const auto& [name, values] : weights("run"))
    EXPECT_EQ(dump.at("gradient/" + name).size(), values.size()) << name;
  EXPECT_TRUE(dump.contains("activation_gradient/block0.attention.qkv"));
}

TEST_F(Debugging, InspectGivesEachTensorsMeanAndDeviation) {
  lockstep(job("smoke_resnet", "run")).result();
  const std::vector<float> values = weights("run").at("stem.norm.running_variance");
  const double mean = std::reduce(values.begin(), values.end(), 0.) / 16;
  const double deviation =
      std::sqrt(std::inner_product(values.begin(), values.end(), values.begin(), 0.) / 16 - mean * mean);
  const std::string listing = lockstep({"inspect", "run"}).out;
  std::istringstream row(listing.substr(listing.find("stem.norm.running_variance")));
  Words cells(6);  // The name, the type, the size and its unit come first.
  for (std::string& cell : cells) row >> cell;
  EXPECT_NEAR(std::stod(cells[4]) / mean, 1, 1e-3);
  EXPECT_NEAR(std::stod(cells[5]) / deviation, 1, 1e-3);
}

}  // namespace
}  // namespace lockstep::test
