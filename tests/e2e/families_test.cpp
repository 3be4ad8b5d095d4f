// What holds for every model family, and so for each new file in src/models.

#include <regex>

#include "e2e/program.h"

namespace lockstep::test {
namespace {

namespace fs = std::filesystem;

std::vector<std::string> family_names() {
  std::vector<std::string> names;
  for (const Path file : names_in(source_path("src/models"))) {
    if (file.extension() == ".cpp") names.push_back(file.stem());
  }
  return names;
}

class Family : public Program, public testing::WithParamInterface<std::string> {};

TEST_P(Family, PlansTrainsResumesAndComesBackFromAnExport) {
  const Json stated{{"model", {{"type", GetParam()}}},
                    {"train", {{"steps", 2}, {"batch_size", 2}, {"precision", "f32"}}}};
  scratch.write("job.json", stated.dump());
  Words data;
  for (const std::string type : {"fake", "bfs"}) {
    data = set({"data.type=" + type, "data.eval_samples=2"});
    if (lockstep(Words{"plan", "job.json"} + data).status == 0) break;
  }
  const Words train = Words{"train", "job.json", "--threads", "1"} + data;
  lockstep(train + Words{"--output", "whole"}).result();
  EXPECT_EQ(lockstep(train + Words{"--output", "halves", "--stop-after", "1"}).result()["step"], 1);
  lockstep(train + Words{"--output", "halves"}).result();
  EXPECT_TRUE(read_file(newest_checkpoint("whole") / "model.safetensors") ==
              read_file(newest_checkpoint("halves") / "model.safetensors"));

  const Outcome exported = lockstep({"export", "whole", "out"});
  if (read_file(source_path("src/models/" + GetParam() + ".cpp")).find("hub_forms") == std::string::npos) {
    EXPECT_THAT(exported.error(), HasSubstr("can be exported"));
    return;
  }
  exported.result();
  const auto loss = [&](const std::string& model) {
    return lockstep(Words{"eval", model, "--threads", "1", "--precision", "f32"} + data).result()["loss"].get<double>();
  };
  EXPECT_NEAR(loss("out"), loss("whole"), 1e-6);
}

INSTANTIATE_TEST_SUITE_P(Each, Family, testing::ValuesIn(family_names()), [](const auto& each) { return each.param; });

TEST(Families, AreNamedInNoCodeButTheirOwnFile) {
  // Tokenizers, image processors and one file of sentence-transformers are named after models, and three commands have
  // examples.
  const std::regex exempt(
      "/(text|models)/|/hub/(preprocessors|sentence_modules).cpp$|/cli/commands/doctor.cpp$|\\.txt$");
  const std::regex comment("//.*");
  std::string any_name;
  for (const std::string& name : family_names()) any_name += (any_name.empty() ? "" : "|") + name;
  const std::regex named("(^|[^a-z])(" + any_name + ")(?!3)", std::regex::icase);  // "llama3" is a rope_type.
  int files = 0;
  for (const char* root : {"src", "include"}) {
    for (const Path& file : fs::recursive_directory_iterator(source_path(root))) {
      if (fs::is_directory(file) || std::regex_search("/" + fs::relative(file, source_path(root)).string(), exempt))
        continue;
      ++files;
      EXPECT_FALSE(std::regex_search(std::regex_replace(read_file(file), comment, ""), named)) << file;
    }
  }
  EXPECT_GT(files, 100);
}

}  // namespace
}  // namespace lockstep::test
