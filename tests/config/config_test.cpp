#include "lockstep/config/config.h"

#include <cstdlib>

#include "support/files.h"

namespace lockstep::test {
namespace {

const std::string kResNet = R"({"model": {"type": "resnet"}, "data": {"type": "fake"}, "train": {"steps": 10}})";
const std::string kText =
    R"({"model": {"type": "gpt"}, "data": {"type": "text", "train": "a"}, "train": {"epochs": 2}})";

Config parse(const std::string& text, const std::vector<Setting>& settings = {}) {
  return Config::parse(text, "some/run.json", settings);
}

TEST(Config, DefaultsFollowTheModel) {
  const Config resnet = parse(kResNet);
  EXPECT_STREQ(resnet.optimizer.type->name, "sgd");
  EXPECT_EQ(resnet.optimizer.rule->learning_rate, 0.1);
  EXPECT_EQ(resnet.optimizer.clip_norm, 0);
  EXPECT_EQ(resnet.output_dir, std::filesystem::current_path() / "runs/run");
  EXPECT_FALSE(resnet.train.micro_batch_size);

  const Config gpt = parse(kText, {{"model.width", 768}});
  EXPECT_STREQ(gpt.optimizer.type->name, "adamw");
  EXPECT_DOUBLE_EQ(gpt.optimizer.rule->learning_rate, 5e-4);
  EXPECT_EQ(gpt.optimizer.clip_norm, 1);
  EXPECT_EQ(gpt.value("model.feed_forward"), 3072);
  EXPECT_EQ(gpt.value("data.eval_fraction"), 0.05);
}

TEST(Config, TheResolvedConfigIsAConfigThatResolvesToItself) {
  for (const Config& config :
       {parse(kResNet), parse(kText), parse(kText, {{"data.eval", "b"}, {"output_dir", nullptr}}),
        parse(kText, {parse_setting(R"(data.train=[{"path": ["a", "b"], "weight": 2}, {"path": "c", "weight": 1}])"),
                      parse_setting(R"(data.eval={"web": "d", "quiz": {"choices": "e"}})"),
                      {"train.patience", 2},
                      {"train.eval_every_epochs", 1}}),
        parse(kResNet, {{"schedule.type", "step"}, {"optimizer.type", "adam"}})}) {
    EXPECT_EQ(parse(config.text()).text(), config.text());
    EXPECT_EQ(Config::from_text(config.text()).text(), config.text());
  }
}

TEST(Config, ReadsItAsPeopleSaveIt) {
  const std::string saved =
      "\xEF\xBB\xBF// Mine.\r\n{\"model\": {\"type\": \"ResNet\"}, /* fake */\r\n\t\"data\": {\"type\": \"FAKE\"},\r\n"
      "\"train\": {\"steps\": 1e1, \"micro_batch_size\": \"Auto\"}}\r\n\r\n";
  EXPECT_EQ(parse(saved).text(), parse(kResNet).text());
}

TEST(Config, SettingsAreJsonOrElseStringsAndReplaceTheirAlternative) {
  const Config config = parse(kText, {parse_setting("train.steps=7"), parse_setting("optimizer.betas=[0.5,0.6]"),
                                      parse_setting("output_dir=/x/a=b"), parse_setting("optimizer.clip_norm=null")});
  EXPECT_EQ(config.train.steps, 7);
  EXPECT_FALSE(config.train.epochs);
  EXPECT_EQ(config.value("optimizer.betas")[1], 0.6);
  EXPECT_EQ(config.optimizer.clip_norm, 0);
  EXPECT_EQ(config.output_dir, "/x/a=b");
  EXPECT_EQ(parse(kText, {Setting{"output_dir", "null"}}).output_dir.value().filename(), "null");
  EXPECT_THAT(refusal_of([] { parse_setting("steps"); }), HasSubstr("KEY=VALUE"));
}

TEST(Config, RefusesAWrongValueByKey) {
  const std::vector<std::pair<std::string, std::string>> cases{
      {"optimizer.lerning_rate=1", "run.json: optimizer.lerning_rate is not a setting; did you mean learning_rate?"},
      {"optimiser.type=sgd", "optimiser is not a setting; did you mean optimizer?"},
      {"optimizer.betas=[0.9,0.9]", "optimizer.betas is not a setting of type \"sgd\""},
      {"model.type=vgg", R"(model.type must be one of "bert", )"},
      {"model.depth=51", "model.depth must be one of 8, 14,"},
      {"model=3", "model must be an object"},
      {"model.type.x=3", "model.type is not a section"},
      {"train.steps=0", "train.steps must be a whole number from 1 to"},
      {"train.steps=1.5", "got 1.5"},
      {"train.steps=18446744073709551615", "train.steps must be"},
      {"train.steps=null", "one of train.steps, train.epochs and train.tokens is required"},
      {"train.tokens=1000", "train.tokens is for models of text"},
      {R"(data={"type": "tar", "train": [{"path": "a", "weight": 1}, "b"]})", "entries with and without a weight"},
      {R"(data={"type": "tar", "train": [{"path": "a", "wieght": 1}]})",
       "data.train.wieght is not a setting; did you mean weight?"},
      {R"(data={"type": "tar", "train": [{"path": "a", "weight": 0}]})", "data.train.weight must be a number above 0"},
      {R"(data={"type": "tar", "train": "a", "eval": {"a/b": "b"}})", "has a set called \"a/b\""},
      {R"(data={"type": "tar", "train": "a", "eval": {"q": {"choices": "b"}}})",
       "data.eval.q.choices is for a language model"},
      {R"(train={"step": 3})", "train.step is not a setting; did you mean steps?"},
      {R"(train={"steps": 3, "epochs": 1})", "train.steps and train.epochs are both given"},
      {R"(train.batch_size="32")", "remove the quotes"},
      {"train.batch_size=true", "train.batch_size must be"},
      {"train.micro_batch_size=big", "a whole number or \"auto\""},
      {"train.label_smoothing=1", "below 1"},
      {"optimizer.learning_rate=-1", "optimizer.learning_rate must be a number of at least 0"},
      {R"(optimizer={"momentum": 0, "nesterov": true})", "optimizer.nesterov needs optimizer.momentum"},
      {R"(optimizer={"type": "adam", "betas": [0.9]})", "optimizer.betas must be two numbers"},
      {R"(model={"type": "gpt", "width": 10, "heads": 4})", "model.width (10) must be a multiple of model.heads (4)"},
      {R"(model={"tpye": "gpt"})", "model.tpye is not a setting; did you mean type?"},
      {R"(data={"type": "text", "train": "a"})", "holds text, so model.type must be "},
      {R"(data={"type": "idx"})", "data.path is required"},
      {R"(data={"type": "idx", "path": "s3://bucket/x"})", "data.path: s3://bucket/x is a URL; mount or download it"},
      {"output_dir=${LOCKSTEP_UNSET}/x", "output_dir: the environment variable LOCKSTEP_UNSET is not set"},
      {"output_dir=", "output_dir: a path cannot be empty"},
      {"output_dir=\xFF", "not valid UTF-8"},
  };
  for (const auto& wrong : cases) {
    EXPECT_THAT(refusal_of([&] { parse(kResNet, {parse_setting(wrong.first)}); }), HasSubstr(wrong.second));
  }
}

TEST(Config, RefusesAWrongDocument) {
  std::string many_objects = "[";
  for (int index = 0; index < 100000; ++index) many_objects += "{},";
  std::string many_lists = "[";
  for (int index = 0; index < 200001; ++index) many_lists += "[],";
  const std::vector<std::pair<std::string, std::string>> cases{
      {"", "line 1"},
      {"[]", "must be an object"},
      {"{\n\"model\": {}, // a, b\n}", "line 3, column 1: there is a trailing comma before this }"},
      {R"({"a": ["men’s",]})", "trailing comma"},
      {R"({"a": [1,]})", "line 1, column 10: there is a trailing comma before this ]"},
      {"\xEF\xBB\xBF{\"é\": “x”}", "line 1, column 7: “ is a curly quote"},
      {"{\r\n \"model”: 1, \"data\": 2}", "line 2, column 8: ” is a curly quote"},
      {"{\"data\": {},\n\"model\": {\"type\": \"resnet\", \"depth\": \"18\"}}",
       R"(line 2, column 38: model.depth must be a whole number from 1 to 2147483647, got "18"; remove the quotes)"},
      {"{\"" + std::string(1001, 'k') + "\": 1}", "longer than 1000 bytes"},
      {R"({"train": {"steps": 1, "steps": 2}})", "train.steps is given twice"},
      {R"({"modle": {}})", "did you mean model?"},
      {R"({"model": 1e999})", "overflow"},
      {std::string(100000, '['), "nested more than 16 deep"},
      {R"({"data": {}, "model": {"type": "resnet", "depth": 19}})", "column 51: model.depth must be one of"},
      {many_lists, "more than 200000 values"},
      {many_objects, "more than 2000 keys"},
  };
  for (const auto& wrong : cases) EXPECT_THAT(refusal_of([&] { parse(wrong.first); }), HasSubstr(wrong.second));
  EXPECT_THAT(refusal_of([] { Config::load("/no/such.json"); }), HasSubstr("/no/such.json: No such file"));
  EXPECT_THAT(refusal_of([] { Config::load("/dev/zero"); }), HasSubstr("too large"));
  EXPECT_THAT(refusal_of([] { Config::load("/"); }), HasSubstr("directory"));
}

TEST(Config, ExpandsPathsAndPatterns) {
  const ScratchFolder scratch;
  for (const char* name : {"b.txt", "a.txt", ".hidden.txt", "c[1].md"}) scratch.write(name, "text");
  setenv("HOME", scratch.path().c_str(), 1);
  setenv("LOCKSTEP_TEST_NAME", "c[1]", 1);
  const Config config =
      parse(kText, {{"data.train", Json::parse(R"(["~/*.txt", "${HOME}/./${LOCKSTEP_TEST_NAME}.md"])")}});
  EXPECT_EQ(config.value("data.train"),
            Json::array({Json::array({scratch / "a.txt", scratch / "b.txt"}), scratch / "c[1].md"}));
  EXPECT_THAT(refusal_of([] { parse(kText, {{"data.train", "~/*.csv"}}); }), HasSubstr("data.train: no file matches"));
}

TEST(Config, ListsChangesByKey) {
  const auto changes = config_changes(parse(kResNet), parse(kResNet, {{"train.seed", 4}}));
  ASSERT_EQ(changes.size(), 1);
  EXPECT_EQ(changes[0].key + " " + changes[0].before + " " + changes[0].after, "train.seed 0 4");
}

}  // namespace
}  // namespace lockstep::test
