// Low-rank adapters, their base, and frozen weights in NF4.

#include "e2e/small_run.h"

namespace lockstep::test {
namespace {

namespace fs = std::filesystem;

class Lora : public SmallRun {
 protected:
  Lora() {
    fs::copy(source_path("tests/data/hub/llama"), scratch / "base");
    scratch.write("c.json", R"({
      "model": {"pretrained": "base", "context": 16, "lora": {"rank": 4, "dropout": 0.1}},
      "data": {"type": "fake", "samples": 64, "eval_samples": 4},
      "optimizer": {"learning_rate": 0.02},
      "train": {"steps": 4, "batch_size": 4, "precision": "f32"}
    })");
  }

  Outcome evaluate(const std::string& model, const Words& settings = {}) const {
    const Words data{R"(data={"type": "fake", "eval_samples": 4})", "train.precision=f32"};
    const bool is_text = !fs::exists(scratch / "images");
    return lockstep(Words{"eval", model, "--threads", "1"} + set(data + settings) +
                    (is_text ? set({"model.context=16"}) : Words{}));
  }
  double loss(const std::string& model, const Words& settings = {}) const {
    return evaluate(model, settings).result()["loss"];
  }

  void expect_exports_to_agree(const std::string& folder, bool as_adapter = true) const {
    const double expected = loss(folder);
    lockstep({"export", folder, folder + "-merged"}).result();
    EXPECT_NEAR(loss(folder + "-merged"), expected, 1e-4);
    if (!as_adapter) return;
    lockstep({"export", folder, folder + "-adapter", "--format", "peft"}).result();
    EXPECT_NEAR(loss(folder + "-adapter"), expected, 1e-5);
  }
};

TEST_F(Lora, SavesOnlyWhatTrainsAndResumesOnAnyRanks) {
  const Words same{"train.reproducible=true", "train.micro_batch_size=1", "train.precision=bf16"};
  lockstep(job(same, "whole")).result();
  const auto saved = read_f32_tensors(newest_checkpoint("whole") / "model.safetensors");
  EXPECT_THAT(saved, testing::Each(testing::Key(HasSubstr(".lora_"))));
  EXPECT_EQ(saved.size() % 14, 0);  // Seven pairs in each block.
  EXPECT_TRUE(saved.contains("block0.attention.qkv.k.lora_b") &&
              saved.contains("block0.feed_forward.expand.up.lora_a"));

  lockstep(job(same + Words{"train.shard_weights=true"}) + Words{"--stop-after", "2"}, 2).result();
  fs::rename(scratch / "base", scratch / "moved");
  EXPECT_THAT(lockstep(job(same)).error(), AllOf(HasSubstr("base, is gone"), HasSubstr("--set model.pretrained")));
  lockstep(job(same + Words{"model.pretrained=moved"})).result();
  EXPECT_EQ(state("run"), state("whole"));
  EXPECT_EQ(loss("whole", {"model.pretrained=moved"}), loss("run"));
  EXPECT_THAT(evaluate("whole").error(), HasSubstr("is gone"));
}

TEST_F(Lora, RefusesABaseThatHasChanged) {
  lockstep(job() + Words{"--stop-after", "2"}).result();
  const Path shard = scratch / "base/model-00001-of-00002.safetensors";
  std::string bytes = read_file(shard);
  bytes[bytes.size() - 4] ^= 1;
  scratch.write("base/" + shard.filename().string(), bytes);
  for (const Outcome& outcome : {lockstep(job()), evaluate("run"), lockstep({"export", "run", "out"})})
    EXPECT_THAT(outcome.error(), HasSubstr("is not the base that the adapters were trained on"));
  EXPECT_THAT(lockstep(job({"model.pretrained=run"}) + Words{"--fresh"}).error(), HasSubstr("this run would replace"));
  EXPECT_THAT(saved(), ElementsAre(2));
}

TEST_F(Lora, AnotherPretrainedModelIsPlannedAsItIsAndIsNoMovedBase) {
  lockstep(job()).result();
  const std::string other = "model.pretrained=" + source_path("tests/data/hub/gpt2").string();
  const auto parameters = [&](const std::string& folder) {
    return lockstep(Words{"plan", "c.json", "--json"} + set({other, "output_dir=" + folder})).result()["parameters"];
  };
  EXPECT_EQ(parameters("run"), parameters("new"));
  EXPECT_THAT(lockstep(job({other})).error(), AllOf(HasSubstr("model.pretrained was"), HasSubstr("--fresh")));
}

TEST_F(Lora, ExportsMergedOrAloneAndGoesOnInAnotherRun) {
  const double before = loss("base");
  lockstep(job({R"(model.lora.targets=["*.qkv.q", "block0.*.output"])", "train.steps=20"})).result();
  EXPECT_NEAR(metrics("run").front()["loss"], before, 1e-6);
  EXPECT_GT(std::abs(loss("run") - before), 1e-2);
  expect_exports_to_agree("run");

  for (const std::string lora : {"{}", "null"}) {
    const std::string folder = lora == "null" ? "full" : "further";
    lockstep(job({R"(model={"pretrained": "run", "lora": )" + lora + "}"}, folder)).result();
    EXPECT_NEAR(metrics(folder).front()["loss"], loss("run"), 1e-4);
  }
  fs::rename(scratch / "run", scratch / "away");  // "further" needs only the base.
  expect_exports_to_agree("further");
  fs::rename(scratch / "away", scratch / "run");
  EXPECT_THAT(lockstep({"export", "full", "out", "--format", "peft"}).error(), HasSubstr("has none"));
  EXPECT_THAT(lockstep(job({"model.lora.targets=q_proj"}, "wrong")).error(),
              HasSubstr(R"("q_proj" matches no linear layer)"));

  Json config = Json::parse(read_file(scratch / "run-adapter/adapter_config.json"));
  config["use_dora"] = true;
  scratch.write("run-adapter/adapter_config.json", config.dump());
  EXPECT_THAT(evaluate("run-adapter").error(), HasSubstr("use_dora is true"));
}

TEST_F(Lora, InNf4TrainsOnTheRoundedBaseAndMergesIntoThat) {
  lockstep(job({"model.frozen_precision=nf4"})).result();
  const double rounding = std::abs(metrics("run").front()["loss"].get<double>() - loss("base"));
  EXPECT_THAT(rounding, AllOf(testing::Gt(1e-4), testing::Lt(0.5)));
  expect_exports_to_agree("run", /*as_adapter=*/false);
}

TEST_F(Lora, AdaptsAVitAndTrainsItsHead) {
  scratch.write("images", "");
  lockstep(job({R"(model={"lora": {}, "pretrained": ")" + source_path("tests/data/hub/vit").string() + "\"}",
                R"(data={"type": "fake", "classes": 77})"}))
      .result();
  const auto saved = read_f32_tensors(newest_checkpoint("run") / "model.safetensors");
  EXPECT_TRUE(saved.contains("head.weight") && saved.contains("block0.attention.qkv.value.lora_a"));
  expect_exports_to_agree("run");
}

TEST_F(Lora, TrainsTheTokensThatChatAdds) {
  scratch.write("chat.jsonl", R"({"instruction": "a", "output": "b"})");
  lockstep(job({R"(model={"type": "llama", "layers": 1, "width": 32, "context": 32})", text()}, "plain")).result();
  lockstep(job({R"(model={"pretrained": "plain", "lora": {}})", R"(data={"type": "chat", "train": "chat.jsonl"})",
                "data.eval_fraction=0"}))
      .result();
  EXPECT_EQ(read_f32_tensors(newest_checkpoint("run") / "model.safetensors").at("embedding.tokens").size(), 258 * 32);
}

}  // namespace
}  // namespace lockstep::test
