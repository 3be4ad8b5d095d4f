// Models in and out.

#include "e2e/program.h"
#include "lockstep/formats/safetensors.h"
#include "support/images.h"

namespace lockstep::test {
namespace {

namespace fs = std::filesystem;

class Pretrained : public Program {
 protected:
  Pretrained() { write_image_folder(scratch, "set", pictures(4)); }

  /// `model` is that section's JSON.
  Outcome train(const std::string& model, const std::string& folder, const Words& settings = {}, int ranks = 1) const {
    scratch.write("job.json", R"({"model": )" + model + R"(, "data": {"type": "image_folder", "train": "set"},
                                  "train": {"steps": 2, "batch_size": 4, "precision": "f32"}})");
    return lockstep(Words{"train", "job.json", "--threads", "1", "--output", folder} + set(settings), ranks);
  }

  std::vector<float> logits(const std::string& model,
                            const Words& files = {"set/ant/000.png", "set/cat/001.png"}) const {
    lockstep(Words{"embed", model} + files +
             Words{"--layer", "head", "--output", "out.safetensors", "--precision", "f32", "--threads", "1"})
        .result();
    return read_f32_tensors(scratch / "out.safetensors").at("head");
  }

  auto weights(const std::string& folder) const {
    return read_f32_tensors(newest_checkpoint(folder) / "model.safetensors");
  }

  static std::string hub(const std::string& name) { return source_path("tests/data/hub/" + name); }
  static std::string from(const std::string& model) { return Json{{"pretrained", model}}.dump(); }

  const std::string small_resnet = R"({"type": "resnet", "depth": 8, "image_size": 8})";
};

// scripts/peers/make_hub_models.py made the folders under tests/data/hub.
TEST_F(Pretrained, AVitSavedByTransformersGivesItsLogitsAndLabelsFromFiles) {
  const Json expected = Json::parse(read_file(hub("vit/expected.json")));
  for (const auto& item : expected.items()) {
    EXPECT_THAT(logits(hub("vit"), {source_path("tests/data/images/" + item.key())}),
                testing::Pointwise(testing::FloatNear(1e-5F), item.value().get<std::vector<float>>()));
  }
  const Json top =
      lockstep({"predict", hub("vit"), source_path("tests/data/images/rgb.png"), "--top", "1"}).result()["top"];
  ASSERT_EQ(top.size(), 1);
  EXPECT_EQ(top[0]["label"], "red panda");
}

TEST_F(Pretrained, ResNetsAreReadAndWrittenUnderTheLibrariesNames) {
  const auto tensors_of = [](const std::string& folder) {
    TensorTypes tensors;
    const Json shapes = Json::parse(read_file(hub(folder + "/tensors.json")));
    for (const auto& item : shapes.items()) {
      TensorType& type = tensors[item.key()] = item.value().empty() ? i64({}) : f32({});
      for (const int64_t extent : item.value()) type.shape = type.shape.appended(extent);
    }
    return tensors;
  };
  for (const auto& [source, exported] :
       {std::pair{"resnet18_timm", "resnet18_transformers"}, {"resnet50_transformers", "resnet50_transformers"}}) {
    fs::copy(hub(source), scratch / source);
    const Path file = scratch.write(std::string(source) + "/model.safetensors", safetensors_header(tensors_of(source)));
    for (const auto& tensor : tensors_of(source)) fs::resize_file(file, fs::file_size(file) + tensor.second.bytes());
    lockstep({"export", source, "out"}).result();
    EXPECT_EQ(SafetensorsReader(scratch / "out/model.safetensors").tensors(), tensors_of(exported));
    fs::remove_all(scratch / "out");
  }
}

TEST_F(Pretrained, ACheckpointAlonePredictsItsClassesByName) {
  train(small_resnet, "run", {"train.steps=40", "train.batch_size=8"}, 2).result();
  fs::rename(newest_checkpoint("run"), scratch / "model");
  for (const char* gone : {"run", "set", "job.json"}) fs::remove_all(scratch / gone);
  scratch.write("new \"bee\".png", png_bytes(40, 30, 301));

  const Json line = lockstep({"predict", "model", "new \"bee\".png"}).result();
  EXPECT_EQ(line["file"], "new \"bee\".png");
  ASSERT_EQ(line["top"].size(), 3);
  EXPECT_EQ(line["top"][0]["label"], "bee");
  EXPECT_EQ(line["top"][0]["index"], 1);
  double total = 0;
  for (const Json& entry : line["top"]) total += entry["probability"].get<double>();
  EXPECT_NEAR(total, 1, 1e-9);

  scratch.write("test/bee/a.png", png_bytes(40, 30, 301));
  EXPECT_EQ(lockstep({"eval", "model", "--set", "data.eval=test"}).result()["accuracy"], 1);
}

TEST_F(Pretrained, AnUnreadableFileCostsPredictALineAndEmbedItsOutput) {
  scratch.write("bad.jpg", "GIF89a");
  const Words files{"set/ant/000.png", "bad.jpg", "set/bee/000.png"};
  const Outcome outcome = lockstep(Words{"predict", hub("vit")} + files);
  EXPECT_EQ(outcome.status, 2);
  EXPECT_THAT(outcome.out, AllOf(HasSubstr("ant/000"), HasSubstr("bee/000"), Not(HasSubstr("bad.jpg"))));
  EXPECT_THAT(outcome.err, testing::ContainsRegex("error: bad.jpg: .*GIF"));

  const Words embed{"embed", hub("vit"), "--output", "out.safetensors", "--layer"};
  EXPECT_THAT(lockstep(embed + Words{"pool"} + files).error(), HasSubstr("bad.jpg"));
  EXPECT_THAT(lockstep(embed + Words{"poool", files[0]}).error(),
              AllOf(HasSubstr("poool"), HasSubstr("final_norm, pool, head")));
  EXPECT_THAT(names_in(scratch.path()), ElementsAre("bad.jpg", "set"));
  EXPECT_THAT(lockstep({"embed", hub("vit"), "--layer", "pool", "--output", files[0], files[2]}).error(),
              HasSubstr("exists"));
}

TEST_F(Pretrained, AFrozenBackboneKeepsItsWeightsAndStatisticsUnderANewHead) {
  train(small_resnet, "base").result();
  fs::remove_all(scratch / "set/cat");
  const Words frozen{R"(model.freeze=["*", "!head", "!stage1"])", "model.batch_norm=local", "train.steps=3"};
  EXPECT_THAT(train(from("base"), "tuned", frozen, 2).err, HasSubstr("the head is started afresh"));
  const auto before = weights("base");
  for (const auto& [name, values] : weights("tuned")) {
    EXPECT_EQ(values == before.at(name), !name.starts_with("head") && !name.starts_with("stage1")) << name;
  }
  EXPECT_EQ(weights("tuned").at("head.bias").size(), 2);
  EXPECT_FALSE(SafetensorsReader(newest_checkpoint("tuned") / "optimizer.safetensors")
                   .tensors()
                   .contains("stem.conv.weight.velocity"));

  fs::remove_all(scratch / "base");
  EXPECT_THAT(train(from("base"), "tuned", frozen + Words{"train.steps=4"}).err, HasSubstr("resuming from step 3"));
  EXPECT_THAT(train(from("base"), "other").error(), AllOf(HasSubstr("model.pretrained"), HasSubstr("fetch-model")));
}

TEST_F(Pretrained, AHeadIsNotKeptForClassesThatHaveMoved) {
  train(small_resnet, "base").result();
  EXPECT_THAT(train(from("base"), "same").err, Not(HasSubstr("afresh")));
  fs::rename(scratch / "set/ant", scratch / "set/dog");
  EXPECT_THAT(train(from("base"), "moved").err, HasSubstr("in another order, so the head is started afresh"));
  for (const std::string name : {"bee", "cat", "dog"})
    fs::rename(scratch / "set" / name, scratch / "set" / (name + "s"));
  EXPECT_THAT(train(from("base"), "other").err, HasSubstr("has other classes"));
  for (const auto& [name, synset] : {std::pair{"bees", "n01"}, {"cats", "n02"}, {"dogs", "n03"}})
    fs::rename(scratch / "set" / name, scratch / "set" / synset);
  EXPECT_THAT(train(from("base"), "synsets").err, Not(HasSubstr("afresh")));
}

TEST_F(Pretrained, WhatDoesNotFitIsRefusedByNameBeforeAnythingIsWritten) {
  const auto refusal = [&](const Words& settings) { return train(from(hub("vit")), "run", settings).error(); };
  EXPECT_THAT(refusal({"data.image_size=97"}), HasSubstr("model.patch (4) must divide"));
  EXPECT_THAT(refusal({"model.layers=9"}), HasSubstr("is missing there"));
  EXPECT_THAT(refusal({"model.type=resnet"}), HasSubstr("model.type"));
  EXPECT_THAT(refusal({"model.heads=1"}), HasSubstr("model.heads"));
  EXPECT_THAT(refusal({"model.freeze=blocks*"}), HasSubstr(R"("blocks*" matches no parameter)"));
  EXPECT_THAT(refusal({"model.freeze=*"}), HasSubstr("nothing to train"));
  EXPECT_FALSE(fs::exists(scratch / "run"));

  fs::copy(hub("vit"), scratch / "odd");
  Json config = Json::parse(read_file(scratch / "odd/config.json"));
  config["hidden_act"] = "relu";
  scratch.write("odd/config.json", config.dump());
  EXPECT_THAT(train(from("odd"), "run").error(), HasSubstr("odd/config.json: hidden_act"));
}

TEST_F(Pretrained, AnExportedModelGivesTheSameLogitsAndOverwritesNothing) {
  train(from(hub("vit")), "run").result();
  lockstep({"export", "run", "out/"}).result();
  EXPECT_EQ(logits("out"), logits("run"));
  EXPECT_EQ(SafetensorsReader(scratch / "out/model.safetensors").tensors(),
            SafetensorsReader(hub("vit") + "/model.safetensors").tensors());
  EXPECT_EQ(Json::parse(read_file(scratch / "out/config.json"))["id2label"]["1"], "bee");
  EXPECT_THAT(lockstep({"export", "run", "out"}).error(), HasSubstr("holds a model"));
  EXPECT_THAT(lockstep({"export", "run", "set"}).error(), HasSubstr("not an empty folder"));
  train(small_resnet, "small").result();
  EXPECT_THAT(lockstep({"export", "small", "none"}).error(), HasSubstr("ResNet-8"));
}

TEST_F(Pretrained, TheWhiteLevelComesFromTheImagesAtHandButForAHotPixel) {
  const auto write_set = [&](const std::string& name, std::uint16_t level) {
    for (const std::uint16_t image : {0, 1, 2, 3}) {
      std::vector<std::uint16_t> pixels(200, level - image);
      pixels[image] = 65535;
      scratch.write(name + (image % 2 == 0 ? "/0/" : "/1/") + std::to_string(image) + ".png", deep_png_bytes(pixels));
    }
  };
  write_set("dim", 1000);
  write_set("bright", 60000);
  EXPECT_THAT(train(small_resnet, "first", {"data.train=dim"}).err, HasSubstr("1023 counts as white"));
  EXPECT_THAT(train(from("first"), "second", {"data.train=bright"}).err, HasSubstr("65535 counts as white"));
  EXPECT_THAT(lockstep({"eval", "first", "bright"}).err, HasSubstr("are clipped"));
  const std::vector<float> alone = logits(hub("vit"), {"dim/0/0.png"});
  const std::vector<float> beside = logits(hub("vit"), {"dim/0/0.png", "bright/0/0.png"});
  EXPECT_THAT(std::span(beside).first(alone.size()), testing::Pointwise(testing::FloatNear(1e-5), alone));
}

TEST_F(Pretrained, ACheckpointFromBeforeWhiteLevelsScalesByTheFullRange) {
  scratch.write("dim.png", deep_png_bytes(std::vector<std::uint16_t>(200, 1000)));
  const Words predict{"predict", source_path("tests/data/format_1_images"), "dim.png"};
  const Json result = lockstep(predict).result();
  EXPECT_EQ(result, lockstep(predict + set({"model.white_level=65535"})).result());
  EXPECT_NE(result, lockstep(predict + set({"model.white_level=1023"})).result());
}

TEST_F(Pretrained, AFrozenWeightInBf16IsSavedAndExportedAsItCame) {
  // Each token table is larger than a piece in which weights are loaded.
  scratch.write("job.json", R"({"model": {"type": "gpt", "layers": 1, "width": 64, "context": 8},
      "data": {"type": "fake", "vocabulary": 20000, "eval_samples": 0}, "train": {"steps": 1, "batch_size": 2}})");
  lockstep({"train", "job.json", "--output", "base", "--precision", "f32"}).result();
  const Words tune = Words{"train", "job.json", "--output", "tuned", "--precision", "bf16"} +
                     set({"model.pretrained=base", "model.freeze=embedding", "train.steps=2", "checkpoint.async=true"});
  lockstep(tune + Words{"--stop-after", "1"}, 2).result();
  lockstep(tune).result();
  lockstep({"export", "tuned", "out"}).result();
  const auto base = read_f32_tensors(newest_checkpoint("base") / "model.safetensors");
  const auto tuned = read_f32_tensors(newest_checkpoint("tuned") / "model.safetensors");
  EXPECT_TRUE(tuned.at("embedding.tokens") == base.at("embedding.tokens"));
  EXPECT_TRUE(read_f32_tensors(scratch / "out/model.safetensors").at("transformer.wte.weight") ==
              base.at("embedding.tokens"));
  EXPECT_FALSE(tuned.at("block0.attention.qkv.weight") == base.at("block0.attention.qkv.weight"));
}

TEST_F(Pretrained, ImageSettingsWithinAProcessorsFileComeFirst) {
  fs::copy(hub("vit"), scratch / "vit");
  Json settings = Json::parse(read_file(scratch / "vit/preprocessor_config.json"));
  settings["image_mean"] = 0.1;
  scratch.write("vit/processor_config.json", Json{{"image_processor", settings}}.dump());
  const std::vector<float> nested = logits("vit");
  EXPECT_NE(nested, logits(hub("vit")));
  fs::remove(scratch / "vit/processor_config.json");
  scratch.write("vit/preprocessor_config.json", settings.dump());
  EXPECT_EQ(nested, logits("vit"));
}

TEST_F(Pretrained, PredictEvalAndExportObeyTheSameSettings) {
  train(R"({"type": "resnet", "depth": 18})", "run", {"data.image_size=16", "train.steps=1"}).result();
  const auto outcomes = [&](const Words& settings) {
    fs::remove_all(scratch / "out");
    const int status = lockstep(Words{"export", "run", "out"} + set(settings)).status;
    return std::vector{lockstep(Words{"predict", "run", "set/ant/000.png"} + set(settings)).out,
                       lockstep(Words{"eval", "run", "set"} + set(settings)).out,
                       status == 0 ? read_file(scratch / "out/preprocessor_config.json") : ""};
  };
  const Words larger = outcomes({"model.image_size=24"});
  EXPECT_EQ(Json::parse(larger[1])["samples"], 12);
  EXPECT_THAT(larger, testing::Pointwise(testing::Ne(), outcomes({})));
  EXPECT_EQ(outcomes({"data.image_size=24"}), larger);
  EXPECT_THAT(outcomes({"model.depth=34"}), testing::Each(""));
}

}  // namespace
}  // namespace lockstep::test
