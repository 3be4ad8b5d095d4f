// `lockstep plan` for cards that are not here, and models that have not been downloaded.

#include <regex>

#include "e2e/program.h"

namespace lockstep::test {
namespace {

namespace fs = std::filesystem;
using testing::ContainsRegex;

constexpr double kGibibyte = 1 << 30;

class Planning : public Program {
 protected:
  /// A folder that has only the config.json of a Llama 3, for 8,192 tokens.
  Words llama(int width, int feed_forward, int layers, int heads) const {
    const Json description{
        {"model_type", "llama"},           {"hidden_size", width},         {"intermediate_size", feed_forward},
        {"num_hidden_layers", layers},     {"num_attention_heads", heads}, {"num_key_value_heads", 8},
        {"max_position_embeddings", 8192}, {"vocab_size", 128256},         {"tie_word_embeddings", true}};
    fs::create_directories(scratch / "llama");
    scratch.write("llama/config.json", description.dump());
    return Words{"llama"} + set({"model.context=8192", "train.batch_size=1"});
  }

  Outcome plan(const Words& job, const std::string& card) const {
    return lockstep(Words{"plan", "--json", "--gpu", card} + job);
  }
};

TEST_F(Planning, GeneratingInBf16TakesTwoBytesAWeight) {
  const Words job = llama(2048, 8192, 4, 32);
  const auto weights = plan(job, "h100").result()["parameters"].get<double>();
  const Json memory = plan(job + Words{"--generate"}, "h100").result()["memory_bytes"];
  EXPECT_NEAR(memory["parameters"].get<double>() / weights, 2, 0.001);  // The norms' gains stay in f32.
  EXPECT_EQ(memory["cache"], 4 * 8192 * 2 * 8 * 64 * 2);  // Layers, tokens, keys and values, heads, width, bytes.
  EXPECT_THAT(plan({config("smoke_resnet"), "--generate"}, "h100").error(), HasSubstr("for models of text"));
}

TEST_F(Planning, KnowsCardsByNameAndRefusesANumberWithNoUnit) {
  const auto gibibytes = [&](const std::string& card) {
    return plan({config("smoke_resnet")}, card).result()["free_memory_bytes"].get<double>() / kGibibyte;
  };
  // What is sold as so many GB has a little less, and the driver and NCCL take 2 GiB.
  const std::map<std::string, double> sold{{"t4", 16},        {"v100", 16},
                                           {"a100-40gb", 40}, {"a100", 80},
                                           {"l4", 24},        {"l40s", 48},
                                           {"h100", 80},      {"h200", 141},
                                           {"b200", 180},     {"rtx3090", 24},
                                           {"rtx4090", 24},   {"rtx5090", 32},
                                           {"4090", 24},      {"NVIDIA GeForce RTX 4090", 24},
                                           {"24GB", 24},      {"24 GiB", 24},
                                           {"24576MiB", 24}};
  for (const auto& [card, size] : sold)
    EXPECT_THAT(gibibytes(card), AllOf(testing::Le(size - 2), testing::Ge(0.9 * size - 2))) << card;
  EXPECT_EQ(plan({config("smoke_resnet")}, "t4").result()["precision"], "f16");
  for (const char* card : {"24", "4080", "1GB", "h1000", ""}) {
    EXPECT_THAT(plan({config("smoke_resnet")}, card).error(), AllOf(HasSubstr("rtx4090"), HasSubstr("with its unit")));
  }
}

TEST_F(Planning, RecomputesBeforeItShrinksTheChunksOfTheLoss) {
  const Words job = llama(3072, 8192, 32, 24);
  const Json automatic = plan(job, "h100").result();
  EXPECT_EQ(automatic["parameters"], 3'615'427'584);
  EXPECT_EQ(automatic["fits"], true);
  EXPECT_EQ(automatic, plan(job + set({"train.recompute=true"}), "h100").result());
  EXPECT_LT(automatic["work"]["bytes"], 410e9);
  EXPECT_EQ(plan(job, "4090").result()["fits"], false);
}

TEST_F(Planning, TheShippedLlamasFitTheirCardsWithOneSequenceEach) {
  const Json node = plan({config("llama3_8b"), "--ranks", "8"}, "h100").result();
  EXPECT_EQ(node["parameters"], 8'030'261'248);
  EXPECT_EQ(node["fits"], true);
  EXPECT_EQ(node["recompute"], false);

  const Json cluster = plan({config("llama3_70b"), "--ranks", "32"}, "h100").result();
  EXPECT_EQ(cluster["parameters"], 70'553'706'496);
  EXPECT_EQ(cluster["fits"], true);
  EXPECT_EQ(cluster["shard_weights"], true);

  const Words one_card = set({"model.context=2048", "train.batch_size=1"});
  for (const auto& [name, card] : {std::pair{"llama3_8b", "h100"}, {"llama3_1b", "16GB"}}) {
    const Words job = Words{config(name)} + one_card;
    EXPECT_EQ(plan(job, card).result()["fits"], false) << name;
    EXPECT_EQ(plan(job + set({"train.state_precision=bf16"}), card).result()["fits"], true) << name;
  }
}

TEST_F(Planning, LoraAndNf4FitTheShippedLlamasOnOneCard) {
  const Words lora = set({"model.context=2048", "train.batch_size=1", "model.lora.rank=8"});
  const Words nf4 = set({"model.frozen_precision=nf4"});
  EXPECT_EQ(plan(Words{config("llama3_8b")} + lora, "24GB").result()["fits"], true);
  EXPECT_EQ(plan(Words{config("llama3_8b")} + lora, "12GB").result()["fits"], false);
  EXPECT_EQ(plan(Words{config("llama3_8b")} + lora + nf4, "12GB").result()["fits"], true);
  EXPECT_EQ(plan(Words{config("llama3_70b")} + lora + nf4, "h100").result()["fits"], true);
}

TEST_F(Planning, AJobThatDoesNotFitIsToldEachSettingThatMakesItFit) {
  const Words job =
      llama(2048, 8192, 4, 32) + set({"train.batch_size=2", "train.micro_batch_size=2", "train.recompute=false"});
  const Outcome outcome = plan(job, "16GB");
  EXPECT_EQ(outcome.result()["fits"], false);
  std::smatch advice;
  ASSERT_TRUE(std::regex_search(outcome.err, advice, std::regex("it fits if you set (.*)\\. The largest")))
      << outcome.err;
  const std::string remedies = advice[1];
  Words keys;
  const std::regex remedy(R"(([-a-z_.]+) to (\w+))");
  for (std::sregex_iterator each(remedies.begin(), remedies.end(), remedy); each != std::sregex_iterator(); ++each) {
    keys.push_back((*each)[1]);
    const std::string value = (*each)[2];
    EXPECT_EQ(
        plan(job + (keys.back() == "--ranks" ? Words{"--ranks", value} : set({keys.back() + "=" + value})), "16GB")
            .result()["fits"],
        true)
        << each->str();
  }
  EXPECT_THAT(keys,
              testing::IsSupersetOf({"train.micro_batch_size", "--ranks", "train.state_precision", "model.context"}))
      << remedies;

  EXPECT_THAT(plan(job, "9GB").err, ContainsRegex("it fits if you set [^;]+, and "));
  EXPECT_THAT(plan(job, "4GB").err, HasSubstr("no setting makes it fit"));
}

TEST_F(Planning, RefusesAPretrainedModelOfOtherShapesWithOrWithoutItsWeights) {
  fs::copy(source_path("tests/data/hub/vit"), scratch / "vit");
  scratch.write("job.json",
                R"({"model": {"pretrained": "vit"}, "data": {"type": "fake", "classes": 77}, "train": {"steps": 1}})");
  const Words larger = Words{"job.json"} + set({"model.width=32"});
  const auto refusal = AllOf(HasSubstr("holds another model"), HasSubstr("Leave the keys of `model` to it"));
  EXPECT_THAT(lockstep(Words{"train"} + larger).error(), refusal);
  const Json with_weights = plan({"job.json"}, "h100").result();
  EXPECT_THAT(plan(larger, "h100").error(), refusal);

  fs::remove(scratch / "vit/model.safetensors");
  EXPECT_EQ(plan({"job.json"}, "h100").result(), with_weights);
  EXPECT_THAT(plan(larger, "h100").error(), refusal);
  EXPECT_THAT(lockstep({"train", "job.json"}).error(), HasSubstr("has no model.safetensors"));
}

TEST_F(Planning, AModelOfTextNeedsNoTokenizerEither) {
  llama(512, 1024, 1, 8);
  scratch.write("text.txt", std::string(10'000, 'a'));
  scratch.write(
      "job.json",
      R"({"model": {"pretrained": "llama", "context": 64}, "data": {"type": "text", "train": "text.txt"}, "train": {"steps": 1}})");
  const Outcome outcome = plan({"job.json"}, "h100");
  EXPECT_EQ(outcome.result()["fits"], true);
  EXPECT_THAT(outcome.err, HasSubstr("each byte counts as a token"));
}

TEST_F(Planning, RefusesToForceCudnnsAttentionWhereThereIsNone) {
  const Words job = Words{config("smoke_transformer")} + set({"cuda.attention=cudnn"});
  EXPECT_EQ(plan(job, "h100").result()["fits"], true);
  EXPECT_THAT(plan(job, "t4").error(), HasSubstr(R"(cuda.attention is "cudnn", but cuDNN needs bf16)"));
  EXPECT_THAT(plan(job + set({"model.heads=16"}), "h100").error(), HasSubstr("these have 4"));
}

TEST_F(Planning, CountsEveryPassOfBatchNormAndOfTheStemsPadding) {
  const Json result =
      plan(Words{config("resnet50_fake")} + set({"train.batch_size=256", "cuda.fusions=false"}), "h100").result();
  // Two reads of x and a write of y; and a read of the residual, in the last norm of each block.
  double passes = 0;
  for (const Json& layer : result["layers"]) {
    if (layer["op"] != "batch_norm") continue;
    double bytes = 2;
    for (const Json& extent : layer["shape"]) bytes *= extent.get<double>();
    passes += (layer["name"].get<std::string>().ends_with("expand.norm") ? 4 : 3) * bytes;
  }
  EXPECT_NEAR(result["work"]["bytes_by_op"]["batch_norm"].get<double>(), passes, 1e-4 * passes);

  const Words on_cpu{"plan",  config("resnet50_fake"),      "--json", "--precision",         "bf16",
                     "--set", "train.micro_batch_size=256", "--set",  "train.batch_size=256"};
  const auto of_convolutions = [](const Json& of) { return of["work"]["bytes_by_op"]["convolution"].get<double>(); };
  const double padded_images = 256.0 * 224 * 224 * 8 * 2;
  EXPECT_NEAR(of_convolutions(result) - of_convolutions(lockstep(on_cpu).result()), 2 * padded_images, 1e6);
}

}  // namespace
}  // namespace lockstep::test
