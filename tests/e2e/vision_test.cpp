// Fine-tuning on images, the recipes, results by class, and using the model.

#include <regex>

#include "e2e/program.h"
#include "support/images.h"

namespace lockstep::test {
namespace {

namespace fs = std::filesystem;

class Vision : public Program {
 protected:
  Vision() {
    write_image_folder(scratch, "set", pictures(12));
    scratch.write("job.json", R"({"model": {}, "data": {"type": "image_folder", "train": "set"},
                                  "train": {"steps": 2, "batch_size": 8, "precision": "f32"}})");
  }

  Outcome train(const std::string& folder, const Words& settings, int ranks = 1, const Words& options = {}) const {
    return lockstep(Words{"train", "job.json", "--threads", "1", "--output", folder} + set(settings) + options, ranks);
  }

  std::vector<float> logits(const std::string& model, const std::string& image = "set/ant/000.png") const {
    lockstep({"embed", model, image, "--layer", "head", "--output", "out.safetensors", "--precision", "f32",
              "--threads", "1"})
        .result();
    return read_f32_tensors(scratch / "out.safetensors").at("head");
  }

  std::string weights(const std::string& folder) const {
    return read_file(newest_checkpoint(folder) / "model.safetensors");
  }

  /// scripts/peers/make_vision.py made these files.
  static std::string given(const std::string& name) { return source_path("tests/data/vision/" + name); }
  const Words small_resnet{R"(model={"type": "resnet", "depth": 8, "image_size": 8})"};
  const Words small_vit{"model.pretrained=" + source_path("tests/data/hub/vit").string()};
};

TEST_F(Vision, ConvNextAndDinov2GiveTransformersLogits) {
  const Json expected = Json::parse(read_file(given("logits.json")));
  for (const std::string family : {"convnext", "dinov2"}) {
    EXPECT_THAT(logits(given(family), source_path("tests/data/images/rgb.png")),
                testing::Pointwise(testing::FloatNear(1e-5F), expected[family].get<std::vector<float>>()));
  }
}

TEST_F(Vision, ADefaultFineTuneKnowsARareClassBeforeItsFirstStep) {
  train("base", small_resnet + Words{"train.steps=30"}).result();
  std::vector<Picture> uneven = pictures(40);
  std::erase_if(uneven,
                [](const Picture& each) { return each.label == 2 || (each.label == 1 && each.name > "bee/002"); });
  write_image_folder(scratch, "uneven", uneven);
  fs::remove_all(scratch / "set/cat");
  const Words tune{"model.pretrained=base", "data.train=uneven", "data.eval=set", "train.micro_batch_size=4",
                   "train.reproducible=true"};
  const Outcome tuned = train("tuned", tune);
  EXPECT_THAT(tuned.err, AllOf(HasSubstr(R"("ant" 40, "bee" 3; the loss gives)"), Not(HasSubstr("never predicted"))));
  EXPECT_EQ(metrics("tuned").front()["balanced_accuracy"], 1);
  EXPECT_EQ(tuned.result()["eval"]["balanced_accuracy"], 1);
  const auto statistics = [&](const std::string& run) {
    return read_f32_tensors(newest_checkpoint(run) / "model.safetensors").at("stem.norm.running_mean");
  };
  EXPECT_EQ(statistics("tuned"), statistics("base"));

  train("on_three", tune, 3).result();
  EXPECT_TRUE(weights("on_three") == weights("tuned"));
  EXPECT_EQ(read_file(scratch / "on_three/predictions.csv"), read_file(scratch / "tuned/predictions.csv"));
}

TEST_F(Vision, AFineTuneFromBeforeClassWeightsGoesOnAsItBegan) {
  train("base", small_resnet).result();
  fs::remove(scratch / "set/cat/000.png");
  const Words old_way{"model.pretrained=base", "model.batch_norm=local", "train.class_weights=none",
                      "train.fit_head=false"};
  train("whole", old_way).result();
  train("old", old_way, 1, {"--stop-after", "1"}).result();
  Json config = Json::parse(read_file(scratch / "old/config.json"));
  config["model"].erase("batch_norm");
  for (const char* key : {"class_weights", "fit_head"}) config["train"].erase(key);
  scratch.write("old/config.json", config.dump());
  lockstep({"train", "old", "--threads", "1"}).result();
  EXPECT_TRUE(weights("old") == weights("whole"));
}

TEST_F(Vision, AModelThatKnowsOneClassIsFoundOut) {
  fs::rename(scratch / "set/bee", scratch / "set/=1+<b>");
  std::vector<Picture> only_ants = pictures(20);
  only_ants.resize(20);
  write_image_folder(scratch, "ants", only_ants);
  for (const char* empty : {"ants/=1+<b>", "ants/cat"}) fs::create_directory(scratch / empty);
  const Outcome trained = train("run", small_resnet + Words{"data.train=ants", "data.eval=set", "train.steps=20"});
  EXPECT_THAT(
      trained.err,
      HasSubstr(R"(warning: the evaluation has 2 classes that are never predicted: "=1+<b>" (12 samples), "cat")"));
  EXPECT_NEAR(trained.result()["eval"]["balanced_accuracy"], 1.0 / 3, 1e-9);
  EXPECT_THAT(lockstep({"eval", "run"}).err, HasSubstr("never predicted"));

  const std::string table = read_file(scratch / "run/predictions.csv");
  EXPECT_EQ(std::ranges::count(table, '\n'), 1 + 36);
  EXPECT_THAT(table, testing::ContainsRegex("set/=1\\+<b>/000.png,'=1\\+<b>,ant,[01]\\.[0-9]+,0\r\n"));
  const Json results = Json::parse(read_file(scratch / "run/classes.json"));
  EXPECT_EQ(results["sets"][0]["confusion"]["rows"], Json::parse("[[0, 12, 0, 0], [0, 12, 0, 0], [0, 12, 0, 0]]"));
  EXPECT_THAT(results["sets"][0]["mistakes"][23]["jpeg"].get<std::string>(), testing::StartsWith("/9j/"));
  EXPECT_THAT(read_file(scratch / "run/report.html"), AllOf(HasSubstr("/9j/"), Not(HasSubstr("<b>"))));
  train("private", small_resnet + Words{"train.report_images=false"}).result();
  EXPECT_THAT(read_file(scratch / "private/report.html"), Not(HasSubstr("/9j/")));
}

TEST_F(Vision, TheReportOfAThousandClassesStaysSmall) {
  train("run",
        small_resnet + Words{R"(data={"type": "fake", "classes": 1000, "eval_samples": 5000})", "train.batch_size=64"})
      .result();
  EXPECT_LT(fs::file_size(scratch / "run/report.html"), 300'000);
  const Json results = Json::parse(read_file(scratch / "run/classes.json"))["sets"][0];
  EXPECT_GT(results["classes"].size(), 980);
  EXPECT_EQ(results["confusion"]["names"].size(), 24);
}

TEST_F(Vision, AWholeRecipeGivesTheSameBytesThroughAResumeOnOtherRanks) {
  const Words recipe =
      small_resnet +
      Words{
          R"(data.augment=["random_resized_crop", "vertical_flip", "color_jitter", "trivial_augment", "rand_augment", "erase"])",
          "data.erase_fill=noise",
          "data.mixup=0.8",
          "data.cutmix=1",
          "data.repeats=3",
          "data.eval_image_size=12",
          "model.drop_path=0.3",
          "train.loss=binary",
          "train.steps=4",
          "train.batch_size=11",
          "train.micro_batch_size=3",
          "train.reproducible=true"};
  const Json whole = train("whole", recipe).result();
  train("parts", recipe, 3, {"--stop-after", "2"}).result();
  EXPECT_EQ(lockstep({"train", "parts", "--threads", "1"}).result()["eval"], whole["eval"]);
  EXPECT_TRUE(weights("parts") == weights("whole"));
  train("without", recipe + Words{"model.drop_path=0"}).result();
  EXPECT_FALSE(weights("without") == weights("whole"));
}

TEST_F(Vision, AVitIsTrainedAtOneSizeAndEvaluatedAndExportedAtAnother) {
  const Json trained =
      train("run", small_vit + Words{"data.image_size=24", "data.eval_image_size=32", "data.eval=set"}).result();
  EXPECT_EQ(read_f32_tensors(newest_checkpoint("run") / "model.safetensors").at("embedding.positions").size(),
            (1 + 6 * 6) * 16);
  for (const std::string format : {"transformers", "timm"}) {
    lockstep({"export", "run", format, "--format", format}).result();
    const double loss = lockstep({"eval", format, "set", "--precision", "f32"}).result()["loss"];
    EXPECT_NEAR(loss, trained["eval"]["loss"], 1e-4) << format;
  }
  EXPECT_EQ(logits("transformers"), logits("run"));
  EXPECT_EQ(Json::parse(read_file(scratch / "timm/config.json"))["model_args"]["img_size"], 32);
}

TEST_F(Vision, HuggingFacesParquetHasItsClassNamesAndSeveralLabels) {
  if (!fs::exists(Path(program()).parent_path() / "liblockstep_parquet.so")) GTEST_SKIP() << "there is no Arrow";
  const Words table =
      small_vit + Words{"data.type=image_table", "data.train=" + given("images.parquet"), "data.eval_fraction=0"};
  EXPECT_THAT(train("one", table).err,
              AllOf(HasSubstr(R"("zebra" 2, "ant" 2, "unused" 0, "moth" 2)"), HasSubstr("1 image with no label")));
  EXPECT_THAT(train("several", table + Words{"data.label=tags", "model.lora.rank=2", "data.image_size=24"}, 2).err,
              HasSubstr(R"("zebra" 3, "ant" 3, "unused" 0, "moth" 2)"));
  const Json scores = lockstep({"eval", "several", given("images.parquet")}).result();
  EXPECT_EQ(scores["samples"], 7);
  EXPECT_GT(scores["f1"], 0.7);
  EXPECT_THAT(train("wrong", table + Words{"data.label=tags", "train.loss=cross_entropy"}).error(),
              HasSubstr("must be \"binary\""));

  EXPECT_THAT(lockstep({"eval", "one", given("images.parquet"), "--set", "data.label=tags"}).error(),
              HasSubstr("predicts exactly one"));

  for (const std::string format : {"transformers", "peft"}) {
    lockstep({"export", "several", format, "--format", format}).result();
    const Json first = lockstep({"predict", format, "set/ant/000.png", "--precision", "f32"}).result()["top"][0];
    EXPECT_NEAR(first["probability"], 1 / (1 + std::exp(-logits("several")[first["index"]])), 1e-4) << format;
  }
}

TEST_F(Vision, PredictTakesFoldersAndPatternsOnAnyRanks) {
  scratch.write("set/notes.txt", "no image");
  scratch.write("set/bee/bad.png", "");
  const Words predict{"predict", given("dinov2"), "--csv", "--top", "2", "--threads", "1", "--precision", "f32"};
  const Outcome alone = lockstep(predict + Words{"set"});
  EXPECT_THAT(alone.out, testing::StartsWith("file,label,probability,label_2,probability_2\nset/ant/000.png,"));
  EXPECT_EQ(std::ranges::count(alone.out, '\n'), 1 + 36);
  const Outcome shared = lockstep(predict + Words{"set/*/*.png", "--ranks", "3"});
  EXPECT_EQ(shared.status, 2);
  EXPECT_THAT(shared.err, HasSubstr("error: set/bee/bad.png"));
  const std::regex last_digits(R"((\.\d\d\d)\d+)");
  EXPECT_EQ(std::regex_replace(shared.out, last_digits, "$1"), std::regex_replace(alone.out, last_digits, "$1"));
  fs::create_directory(scratch / "empty");
  EXPECT_THAT(lockstep(predict + Words{"empty"}).error(), HasSubstr("empty has no JPEG"));
}

// The ONNX library checks each file as it is written, and tests/peers runs them in onnxruntime.
TEST_F(Vision, EveryFamilyIsExportedToOnnxWithItsLabels) {
  if (!fs::exists(Path(program()).parent_path() / "liblockstep_onnx.so")) GTEST_SKIP() << "there is no ONNX library";
  train("run", small_resnet).result();
  for (const std::string& model :
       {given("convnext"), given("dinov2"), source_path("tests/data/hub/vit").string(), std::string("run")})
    EXPECT_EQ(lockstep({"export", model, "out/model.onnx"}).result()["output"], "out/model.onnx");
  EXPECT_THAT(read_file(scratch / "out/model.onnx"),
              AllOf(HasSubstr(R"(["ant","bee","cat"])"), HasSubstr(R"("image_size":[8,8])")));
  EXPECT_THAT(lockstep({"export", "run", "job.json", "--format", "onnx"}).error(),
              HasSubstr("only a .onnx file is overwritten"));
  EXPECT_THAT(lockstep({"export", source_path("tests/data/hub/gpt2"), "text.onnx"}).error(),
              HasSubstr("only models of images"));
}

TEST_F(Vision, TheImageNetRecipesHaveTheirModelsAndFitEightCards) {
  for (const char* split : {"train", "val"}) fs::create_directory_symlink("set", scratch / split);
  for (const auto& [name, parameters] :
       {std::pair{"resnet50_v2", 25'557'032}, {"resnet50_a2", 25'557'032}, {"deit_small", 22'050'664}}) {
    const Words plan{"env",    "IMAGENET=.", "HOME=.", program(), "plan", config(name),
                     "--json", "--gpu",      "h100",   "--ranks", "8"};
    EXPECT_EQ(run(plan + set({"model.classes=1000"})).result()["parameters"], parameters) << name;
  }
}

}  // namespace
}  // namespace lockstep::test
