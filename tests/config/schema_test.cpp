// tests/peers has a validator of JSON Schemas check the schema itself.

#include "lockstep/config/schema.h"

#include <nlohmann/json.hpp>

#include "support/files.h"

namespace lockstep::test {
namespace {

TEST(Schema, TheReferencePageIsUpToDate) {
  EXPECT_TRUE(read_file(source_path("docs/reference.md")) == config_reference())
      << "run: build/lockstep schema --markdown >docs/reference.md";
}

TEST(Schema, HasTheParsersRangesAndChoices) {
  const auto sections = nlohmann::json::parse(config_schema())["properties"];
  EXPECT_EQ(sections["model"]["properties"]["layers"]["maximum"], 256);
  EXPECT_EQ(sections["train"]["properties"]["label_smoothing"]["exclusiveMaximum"], 1);
  EXPECT_EQ(sections["train"]["properties"]["precision"]["enum"].dump(), R"(["auto","f32","bf16","f16"])");
  EXPECT_THAT(sections["checkpoint"]["properties"]["keep"]["description"], HasSubstr("Default: 3."));
  for (const char* key : {"train", "eval"})  // Pairs of files and named sets are objects with keys of their own.
    EXPECT_THAT(sections["data"]["properties"][key].dump(), testing::Not(HasSubstr("additionalProperties")));
}

TEST(Schema, AGroupHasTheOptimizersKeysAndNeedsAMatch) {
  auto optimizer = nlohmann::json::parse(config_schema())["properties"]["optimizer"]["properties"];
  auto group = optimizer["groups"]["anyOf"][0]["items"];
  EXPECT_EQ(group["required"].dump(), R"(["match"])");
  EXPECT_THAT(group["allOf"][0]["then"]["propertyNames"].dump(), HasSubstr("match"));
  optimizer.erase("groups");
  group["properties"].erase("match");
  EXPECT_EQ(group["properties"], optimizer);
}

TEST(Schema, EachCommentedExampleSaysWhatItsConfigSays) {
  const auto parse = [](const std::string& text) { return nlohmann::json::parse(text, nullptr, true, true); };
  ASSERT_EQ(example_names().size(), names_in(source_path("configs")).size());
  for (const std::string& name : example_names()) {
    const std::string text = commented_example(name, "here.json");
    nlohmann::json expected = parse(read_file(source_path("configs/" + name + ".json")));
    expected["$schema"] = "here.json";
    EXPECT_EQ(parse(text), expected);
    EXPECT_THAT(text, HasSubstr("  \"data\": {\n    // The format of the data. One of bfs, "));
  }
}

}  // namespace
}  // namespace lockstep::test
