// Language models: tokenizing, fine-tuning, generating and exporting.

#include <cmath>
#include <numbers>
#include <sstream>

#include "e2e/program.h"
#include "lockstep/formats/safetensors.h"

namespace lockstep::test {
namespace {

namespace fs = std::filesystem;
using testing::FloatNear, testing::Pointwise;

// scripts/peers/make_hub_models.py made the folders under tests/data/hub.
class Language : public Program {
 protected:
  Language() {
    for (const auto& [model, tokenizer] : {std::pair{"gpt2", "gpt2.json"}, {"llama", "llama3.json"}}) {
      fs::copy(source_path("tests/data/hub") / model, scratch / model);
      fs::copy(source_path("tests/data/tokenizers") / tokenizer, scratch / model / "tokenizer.json");
    }
    std::string text;
    for (int line = 0; line < 200; ++line) text += "the 今天 fox jumps over it.\n";
    scratch.write("text.txt", text);
  }

  /// `model` is that section's JSON.
  Outcome train(const std::string& model, const std::string& folder, const Words& settings = {}, int ranks = 1) const {
    scratch.write("job.json", R"({"model": )" + model + R"(, "data": {"type": "text", "train": "text.txt"},
                                  "train": {"steps": 2, "batch_size": 4, "precision": "f32"}})");
    return lockstep(Words{"train", "job.json", "--threads", "1", "--output", folder} + set(settings), ranks);
  }

  Outcome generate(const std::string& model, const Words& options) const {
    return lockstep(Words{"generate", model, "--precision", "f32", "--threads", "1"} + options);
  }

  /// The new tokens after each line of prompts.txt.
  Json continuations(const std::string& model, const Words& options = {}) const {
    const Outcome outcome = generate(model, Words{"--input", "prompts.txt", "--json", "--max-tokens", "12"} + options);
    EXPECT_EQ(outcome.status, 0) << outcome.err;
    Json all = Json::array();
    std::istringstream lines(outcome.out);
    for (std::string line; std::getline(lines, line);) all.push_back(Json::parse(line)["tokens"]);
    return all;
  }

  std::vector<float> embed(const std::string& model, const std::string& layer, const std::string& pool) const {
    lockstep({"embed", model, "prompts.txt", "--layer", layer, "--pool", pool, "--output", "out.safetensors",
              "--precision", "f32", "--threads", "1"})
        .result();
    return read_f32_tensors(scratch / "out.safetensors").at(layer);
  }

  const std::string small_llama =
      R"({"type": "llama", "layers": 1, "heads": 2, "kv_heads": 1, "width": 32, "context": 48})";
};

TEST_F(Language, FoldersSavedByTransformersGiveItsStatesGreedyTokensAndBeams) {
  for (const std::string model : {"gpt2", "llama"}) {
    SCOPED_TRACE(model);
    const Json expected = Json::parse(read_file(scratch / model / "expected.json"));
    std::string prompts = "\xEF\xBB\xBF";
    for (const std::string prompt : expected["prompts"]) prompts += prompt + "\r\n";
    scratch.write("prompts.txt", prompts);
    for (const char* pool : {"mean", "last"}) {
      EXPECT_THAT(embed(model, "final_norm", pool),
                  Pointwise(FloatNear(1e-5F), expected[pool].get<std::vector<float>>()));
    }
    EXPECT_EQ(continuations(model), expected["greedy"]);
    EXPECT_EQ(continuations(model, {"--beams", "3"}), expected["beams"]);
    EXPECT_NE(expected["beams"], expected["greedy"]);
  }
}

TEST_F(Language, ASampledTextDependsOnItsPromptAndTheSeedAlone) {
  std::string many;
  for (int line = 0; line < 20; ++line) many += std::string(line, 'x') + "\n";
  const Words sampling{"--temperature", "2", "--top-k", "50", "--top-p", "0.9"};
  scratch.write("prompts.txt", many + "fox\nfox");
  const Json among_others = continuations("llama", sampling);
  ASSERT_EQ(among_others.size(), 22);
  EXPECT_NE(among_others[20], among_others[21]);
  scratch.write("prompts.txt", "fox");
  EXPECT_EQ(continuations("llama", sampling)[0], among_others[20]);
  EXPECT_NE(continuations("llama", sampling + Words{"--seed", "1"})[0], among_others[20]);
}

TEST_F(Language, AModelOfBytesLearnsItsTextAndPrintsWholeCharacters) {
  const Json evaluation =
      train(small_llama, "run", {"train.steps=150", "optimizer.learning_rate=0.01"}, 2).result()["eval"];
  const double loss = evaluation["loss"];
  EXPECT_NEAR(evaluation["perplexity"], std::exp(loss), 1e-6);
  EXPECT_NEAR(evaluation["bits_per_byte"], loss / std::numbers::ln2, 1e-6);
  EXPECT_EQ(generate("run", {"--prompt", "the", "--max-tokens", "11"}).out, "the 今天 fox\n");
  EXPECT_EQ(generate("run", {"--prompt", "the", "--max-tokens", "5", "--json"}).result()["text"], " 今\uFFFD");
}

TEST_F(Language, WhatCannotBeGeneratedIsRefusedAndTheContextEndsAText) {
  scratch.write("prompts.txt", "short\n" + std::string(65, '\1'));
  EXPECT_THAT(generate("gpt2", {"--input", "prompts.txt"}).error(),
              HasSubstr("line 2 of prompts.txt has 65 tokens, and the model's context is 64"));
  const Outcome full = generate("gpt2", {"--prompt", std::string(64, '\1'), "--json"});
  EXPECT_EQ(full.result()["tokens"].size(), 1);
  EXPECT_THAT(full.err, HasSubstr("at the end of the model's context"));
  EXPECT_THAT(generate("gpt2", {"--prompt", "a", "--beams", "2", "--top-k", "5"}).error(),
              HasSubstr("does not sample"));
  EXPECT_THAT(generate("gpt2", {"--prompt", "a", "--temperature", "nan"}).error(), HasSubstr("--temperature"));
  EXPECT_THAT(generate("gpt2", {"--prompt", "a", "--tokenizer", "llama"}).error(), HasSubstr("outside the model's"));
  EXPECT_THAT(generate(source_path("tests/data/hub/vit"), {"--prompt", "a"}).error(), HasSubstr("lockstep predict"));
  fs::remove(scratch / "gpt2/tokenizer.json");
  EXPECT_THAT(generate("gpt2", {"--prompt", "a"}).error(), HasSubstr("--tokenizer"));
}

TEST_F(Language, ACheckpointCarriesItsTokenizerThroughResumeAndExport) {
  scratch.write("prompts.txt", "the fox\n今天 1234");
  const std::string model = R"({"pretrained": "llama", "context": 16})";
  const TensorTypes first_shard = SafetensorsReader(scratch / "llama/model-00001-of-00002.safetensors").tensors();
  train(model, "run", {}, 2).result();
  fs::remove_all(scratch / "llama");
  EXPECT_THAT(train(model, "run", {"train.steps=3"}).err, HasSubstr("resuming from step 2"));
  fs::rename(newest_checkpoint("run"), scratch / "model");

  lockstep({"export", "model", "out", "--shard-size", "30KB", "--precision", "f32"}).result();
  EXPECT_TRUE(fs::exists(scratch / "out/model.safetensors.index.json"));
  EXPECT_EQ(embed("out", "head", "none"), embed("model", "head", "none"));
  EXPECT_EQ(continuations("out"), continuations("model"));
  lockstep({"export", "model", "bf16", "--precision", "bf16"}).result();
  EXPECT_THAT(SafetensorsReader(scratch / "bf16/model.safetensors").tensors(), testing::IsSupersetOf(first_shard));

  std::string tokenizer = read_file(scratch / "model/tokenizer.json");
  scratch.write("model/tokenizer.json", tokenizer.replace(tokenizer.find("zqzq"), 1, "q"));
  EXPECT_THAT(lockstep({"inspect", "model"}).error(), HasSubstr("tokenizer.json"));
}

TEST_F(Language, AnExportInHalfPrecisionIsTheNearestToTheWeights) {
  lockstep({"export", "gpt2", "half", "--precision", "f16"}).result();
  const SafetensorsReader half(scratch / "half/model.safetensors");
  const auto weights = read_f32_tensors(scratch / "gpt2/model.safetensors");
  ASSERT_EQ(half.tensors().size(), weights.size());
  for (const auto& [name, expected] : weights) {
    EXPECT_EQ(half.tensors().at(name).dtype, DType::kF16);
    const std::vector<float> actual = half.read_floats(name);
    for (std::size_t at = 0; at < expected.size(); ++at) {
      ASSERT_NEAR(actual[at], expected[at], std::ldexp(1, std::max(std::ilogb(expected[at]), -14) - 11)) << name;
    }
  }
}

TEST_F(Language, TokenFilesTrainAsTheirTextDoes) {
  const Words tokenize{"tokenize", "text.txt", "--output"};
  EXPECT_EQ(lockstep(tokenize + Words{"pieces.model", "--train-vocabulary", "285"}).result()["vocabulary"], 285);
  const Words into_shards = tokenize + Words{"tokens/part.bin", "--tokenizer", "pieces.model", "--shard-tokens", "500"};
  const Json written = lockstep(into_shards).result();
  EXPECT_EQ(written["bytes"], fs::file_size(scratch / "text.txt"));
  EXPECT_EQ(written["files"].size(), ceil_div(written["tokens"].get<int64_t>(), 500));

  const Words settings{"data.tokenizer=pieces.model", "data.eval_fraction=0.05"};
  const Json evaluation = train(small_llama, "text", settings).result()["eval"];
  // The held-out lines are like all others, but for the token or two by which they start within a line.
  const double tokens_per_byte = written["tokens"].get<double>() / written["bytes"].get<double>();
  EXPECT_NEAR(evaluation["bits_per_byte"].get<double>() * std::numbers::ln2 / evaluation["loss"].get<double>(),
              tokens_per_byte, 2 / (0.05 * written["bytes"].get<double>()));
  EXPECT_LT(tokens_per_byte, 0.9);
  EXPECT_EQ(train(small_llama, "files", settings + Words{"data.type=tokens", "data.train=tokens"}).result()["eval"],
            evaluation);
  EXPECT_THAT(train(small_llama, "wrong", {"data.type=tokens", "data.train=tokens", "data.vocabulary=256"}, 2).error(),
              HasSubstr("part-00000.bin: the token at position 0"));

  EXPECT_THAT(lockstep(into_shards).error(), HasSubstr("remove the old shards"));
  EXPECT_THAT(lockstep(tokenize + Words{"text.txt", "--tokenizer", "bytes"}).error(), HasSubstr("exists"));
}

TEST_F(Language, InputsThatWouldBeMisreadAreNamed) {
  const auto tokenize = [&](const std::string& name, const std::string& content, const Words& options = {}) {
    scratch.write(name, content);
    return lockstep(Words{"tokenize", name, "--tokenizer", "BYTES", "--output", "t.bin"} + options);
  };
  EXPECT_THAT(tokenize("latin1.txt", "gr\xFC\xDF dich").error(), HasSubstr("latin1.txt is not UTF-8 near byte 3"));
  EXPECT_THAT(tokenize("array.json", R"(["a", "b"])").error(), HasSubstr("array of objects"));
  scratch.write(".lockstep-tmp-t.bin-left", "");
  EXPECT_EQ(tokenize("lines", "{\"t\": \"a\"}\n{\"t\": \"bc\"}", {"--field", "t"}).result()["bytes"], 3);
  EXPECT_FALSE(fs::exists(scratch / ".lockstep-tmp-t.bin-left"));

  scratch.write("prompts.txt", "one\rtwo\r");
  EXPECT_THAT(generate("gpt2", {"--input", "prompts.txt"}).error(), HasSubstr("CR alone"));
  EXPECT_THAT(lockstep({"export", "gpt2", "out", "--tokenizer", "llama"}).error(), HasSubstr("the model only"));
  EXPECT_THAT(train(R"({"pretrained": "gpt2", "context": 8})", "run", {"data.tokenizer=bytes"}).err,
              HasSubstr("is not that of model.pretrained"));
}

TEST_F(Language, AnExportKeepsTheChatTemplate) {
  scratch.write("llama/chat_template.jinja", "{{ messages }}");
  lockstep({"export", "llama", "out"}).result();
  EXPECT_EQ(Json::parse(read_file(scratch / "out/tokenizer_config.json"))["chat_template"], "{{ messages }}");
}

TEST_F(Language, AnEmbeddingTableComesFromAFile) {
  std::vector<float> table(std::size_t{256} * 32);
  for (std::size_t at = 0; at < table.size(); ++at) table[at] = std::sin(static_cast<float>(at));
  scratch.write("table.safetensors", safetensors_header({{"any", f32({256, 32})}}) +
                                         std::string(reinterpret_cast<const char*>(table.data()), 4 * table.size()));
  const Words settings{"model.embedding_file=table.safetensors", "model.freeze=embedding"};
  train(small_llama, "run", settings, 2).result();
  EXPECT_EQ(read_f32_tensors(newest_checkpoint("run") / "model.safetensors").at("embedding.tokens"), table);
  EXPECT_THAT(train(small_llama, "wide", settings + Words{"model.width=64"}).error(),
              AllOf(HasSubstr("model.embedding_file"), HasSubstr("[256,64]")));
}

TEST_F(Language, EvalScoresAllOfAPathAndNeverFakeDataUnasked) {
  const Json stated =
      lockstep(Words{"eval", "llama"} + set({R"(data={"type": "text", "train": "text.txt", "eval": "text.txt"})"}))
          .result();
  EXPECT_EQ(lockstep({"eval", "llama", "text.txt"}).result(), stated);
  lockstep({"tokenize", "text.txt", "--tokenizer", "llama", "--output", "text.bin"}).result();
  EXPECT_EQ(lockstep({"eval", "llama", "text.bin"}).result(), stated);
  EXPECT_THAT(lockstep({"eval", "llama", "text.txt", "text.bin"}).error(), HasSubstr("two kinds"));
  EXPECT_THAT(lockstep({"eval", "llama", "--set", "data.eval_samples=4"}).error(), HasSubstr("comes with no data"));
  fs::remove(scratch / "llama/tokenizer.json");
  EXPECT_THAT(lockstep({"eval", "llama", "text.txt"}).error(), HasSubstr("holds no tokenizer"));
}

TEST_F(Language, AnEvaluationFileInTheTrainingFolderIsLeftOut) {
  fs::create_directory(scratch / "corpus");
  fs::copy(scratch / "text.txt", scratch / "corpus");
  scratch.write("corpus/test.txt", "it jumps over the fox, and over it again.");
  const std::string model = R"({"pretrained": "gpt2"})";
  EXPECT_EQ(train(model, "folder", {"data.train=corpus", "data.eval=corpus/test.txt"}).result()["eval"],
            train(model, "file", {"data.eval=corpus/test.txt"}).result()["eval"]);
}

TEST_F(Language, WhatAFolderSaysSurvivesTrainingAndStopsGeneration) {
  const Words prompt{"--prompt", "the fox", "--json", "--max-tokens", "6"};
  const Json first = generate("gpt2", prompt).result()["tokens"][0];
  lockstep({"export", "gpt2", "base", "--precision", "bf16"}).result();
  Json config = Json::parse(read_file(scratch / "base/config.json"));
  config.update({{"pad_token_id", 2}, {"eos_token_id", {5, first}}, {"attn_pdrop", 0.2}, {"resid_pdrop", 0.3}});
  scratch.write("base/config.json", config.dump());
  const Json generation{{"eos_token_id", {5, first}}, {"temperature", 0.6}};
  scratch.write("base/generation_config.json", generation.dump());

  const Words settings{"optimizer.learning_rate=0", "model.attention_dropout=0.1"};
  train(R"({"pretrained": "base"})", "run", settings).result();
  train(R"({"pretrained": "base"})", "run", settings + Words{"train.steps=3"}).result();
  EXPECT_EQ(generate("run", prompt).result(), (Json{{"text", ""}, {"tokens", {first}}}));
  lockstep({"export", "run", "out"}).result();
  config["attn_pdrop"] = 0.1;
  EXPECT_EQ(Json::parse(read_file(scratch / "out/config.json")), config);
  EXPECT_EQ(Json::parse(read_file(scratch / "out/generation_config.json")), generation);
  EXPECT_TRUE(read_file(scratch / "out/model.safetensors") == read_file(scratch / "base/model.safetensors"));

  lockstep({"export", "run", "other", "--tokenizer", "bytes"}).result();
  EXPECT_FALSE(fs::exists(scratch / "other/generation_config.json"));
}

TEST_F(Language, KeysThatChangeTheArithmeticAreObeyedOrRefused) {
  const auto plan_with = [&](const std::string& model, const Json& change) {
    Json config = Json::parse(read_file(scratch / model / "config.json"));
    config.update(change);
    fs::remove_all(scratch / "changed");
    fs::copy(scratch / model, scratch / "changed");
    scratch.write("changed/config.json", config.dump());
    return lockstep({"plan", "changed", "--json"});
  };
  EXPECT_THAT(plan_with("gpt2", {{"num_hidden_layers", 7}}).error(), HasSubstr("is missing there"));
  EXPECT_THAT(plan_with("llama", {{"is_causal", false}}).error(), HasSubstr("is_causal"));
  EXPECT_THAT(plan_with("llama", {{"quantization_config", {{"bits", 4}}}}).error(), HasSubstr("quantization_config"));
  EXPECT_THAT(plan_with("llama", {{"rope_scaling", {{"rope_type", "longrope"}}}}).error(), HasSubstr("longrope"));
}

TEST_F(Language, TokenFilesAreTiedToTheirTokenizerOrElseJudgedByTheirIds) {
  const auto train_on = [&](const std::string& file, const std::string& folder) {
    return train(R"({"pretrained": "gpt2", "context": 8})", folder,
                 {R"(data={"type": "tokens", "train": ")" + file + "\"}"});
  };
  const std::string smollm2 = source_path("tests/data/tokenizers/smollm2.json");
  for (const auto& [tokenizer, file] : {std::pair{std::string("gpt2"), "own.bin"}, {smollm2, "other.bin"}}) {
    scratch.write("prose.txt", read_file(source_path("README.md")));
    lockstep({"tokenize", "prose.txt", "--tokenizer", tokenizer, "--output", file}).result();
  }
  scratch.write("bare-own.bin", read_file(scratch / "own.bin").substr(1024));
  std::string letters;  // Its alphabet begins with '!', and it would merge these.
  while (letters.size() < 4000) letters += {'t' - '!', 0, 'h' - '!', 0, 'e' - '!', 0};
  scratch.write("bare-other.bin", letters);
  EXPECT_EQ(train_on("own.bin", "a").status, 0);
  EXPECT_THAT(train_on("other.bin", "b").error(), HasSubstr("other.bin was written with another tokenizer"));
  EXPECT_THAT(train_on("bare-own.bin", "c").err, Not(HasSubstr("warning")));
  EXPECT_THAT(train_on("bare-other.bin", "d").err, HasSubstr("bare-other.bin seems to come from another tokenizer"));
}

TEST_F(Language, ATokenAddedBeyondTheTableGetsTheMeanRow) {
  const Json config = Json::parse(read_file(scratch / "gpt2/config.json"));
  Json added = Json::array();
  for (int token = 601; token <= config["vocab_size"]; ++token) added.push_back("<tool" + std::to_string(token) + ">");
  scratch.write("gpt2/tokenizer_config.json", Json{{"additional_special_tokens", added}}.dump());
  EXPECT_EQ(lockstep({"eval", "gpt2", "text.txt"}).status, 0);
  scratch.write("text.txt", read_file(scratch / "text.txt") + added.back().get<std::string>());
  EXPECT_THAT(lockstep({"eval", "gpt2", "text.txt"}).error(), HasSubstr("model.vocabulary"));

  train(R"({"pretrained": "gpt2", "context": 8})", "run", {"optimizer.learning_rate=0"}).result();
  const std::vector<float> table =
      read_f32_tensors(newest_checkpoint("run") / "model.safetensors").at("embedding.tokens");
  const std::size_t width = config["n_embd"];
  const std::size_t rows = config["vocab_size"];
  ASSERT_EQ(table.size(), (rows + 1) * width);
  double sum = 0;
  for (std::size_t row = 0; row < rows; ++row) sum += table[row * width + 1];
  EXPECT_NEAR(table[rows * width + 1], sum / static_cast<double>(rows), 1e-7);
}

TEST_F(Language, ARunWhoseDataWouldBeSplitInAnotherWaySaysSo) {
  scratch.write("more.txt", read_file(scratch / "text.txt") + "more");
  const std::string model = R"({"type": "gpt", "layers": 1, "width": 16, "context": 8})";
  train(model, "run", {R"(data.train=[["text.txt", "more.txt"]])"}).result();
  EXPECT_THAT(
      train(model, "run", {R"(data.train=["text.txt", "more.txt"])", "train.steps=3"}).error(),
      HasSubstr(
          "data.train is split differently by data.eval_fraction, which now holds out a share of each of 2 sources"));
}

TEST_F(Language, PointersLinksAndCachesAreNamedForWhatTheyAre) {
  const std::string pointer = "version https://git-lfs.github.com/spec/v1\noid sha256:5e\nsize 123456\n";
  scratch.write("gpt2/model.safetensors", pointer);
  EXPECT_THAT(lockstep({"inspect", "gpt2"}).error(), HasSubstr("is a Git LFS pointer"));
  EXPECT_THAT(lockstep({"eval", "llama", scratch.write("more.txt", pointer)}).error(),
              HasSubstr("is a Git LFS pointer"));
  fs::remove(scratch / "llama/config.json");
  fs::create_symlink("../../blobs/5e", scratch / "llama/config.json");
  EXPECT_THAT(lockstep({"inspect", "llama"}).error(), HasSubstr("is a broken link"));
  fs::create_directories(scratch / "models--a--b/snapshots");
  EXPECT_THAT(lockstep({"inspect", "models--a--b"}).error(), HasSubstr("Hugging Face's cache"));
}

TEST_F(Language, AMistralComesOutWithItsWindow) {
  Json config = Json::parse(read_file(scratch / "llama/config.json"));
  config.update({{"model_type", "mistral"}, {"sliding_window", 16}});
  scratch.write("llama/config.json", config.dump());
  train(R"({"pretrained": "llama"})", "run").result();
  lockstep({"export", "run", "out"}).result();
  const Json exported = Json::parse(read_file(scratch / "out/config.json"));
  for (const char* key : {"model_type", "sliding_window", "max_position_embeddings"})
    EXPECT_EQ(exported[key], config[key]);
}

TEST_F(Language, EvalRefusesToHoldOutOtherTextThanTheRunDid) {
  scratch.write("set/more.txt", std::string(300, 'm'));
  scratch.write("set/z.txt", std::string(300, 'z'));
  train(R"({"type": "gpt", "layers": 1, "width": 16, "context": 8})", "run", {"data.train=set"}).result();
  EXPECT_THAT(lockstep({"eval", "run"}).err, Not(HasSubstr("trained on")));
  scratch.write("set/new.txt", "new");
  EXPECT_THAT(lockstep({"eval", "run"}).err, HasSubstr("may have trained on"));
  scratch.write("set/new.txt", std::string(300, 'z'));
  EXPECT_THAT(lockstep({"eval", "run"}).error(), HasSubstr("split differently"));
  lockstep({"eval", "run", "text.txt"}).result();
}

}  // namespace
}  // namespace lockstep::test
