// Sharded weights and optimizers, and state in bf16.

#include <csignal>

#include "e2e/small_run.h"

namespace lockstep::test {
namespace {

using testing::ContainsRegex;

const Words kWeights{"train.shard_weights=true"};
const Words kOptimizer{"train.shard_optimizer=true"};
const Words kInPairs{"train.shard_ranks=2"};
const Words kReproducible{"train.reproducible=true", "train.micro_batch_size=2"};

class Shards : public SmallRun {
 protected:
  /// The matrices have from one to nine blocks, so some shares are empty and some end in padding.
  Outcome train(const std::string& folder, const Words& settings, int ranks, const Words& options = {}) const {
    const Words wider{"model.width=96",     "model.layers=2",      "model.context=8",     "train.steps=4",
                      "train.batch_size=7", "train.precision=f32", "data.eval_samples=5", "train.verify_every=2"};
    return lockstep(job(wider + settings, folder) + options, ranks);
  }

  static Words until(int step) { return {"--stop-after", std::to_string(step)}; }

  double largest_difference(const std::string& file, const std::string& other_file) const {
    const auto theirs = read_f32_tensors(scratch / other_file);
    const auto ours = read_f32_tensors(scratch / file);
    EXPECT_EQ(ours.size(), theirs.size());
    double largest = 0;
    for (const auto& [name, values] : ours) {
      EXPECT_EQ(values.size(), theirs.at(name).size()) << name;
      for (std::size_t at = 0; at < values.size(); ++at) {
        const double difference = std::abs(values[at] - theirs.at(name).at(at));
        if (!(difference <= largest)) largest = difference;
      }
    }
    return largest;
  }

  void expect_equal_within_rounding(const std::string& folder, const std::string& other) const {
    for (const char* file : {"model.safetensors", "optimizer.safetensors"})
      EXPECT_LT(largest_difference(newest_checkpoint(folder) / file, newest_checkpoint(other) / file), 5e-6) << file;
    EXPECT_NEAR(metrics(folder).back()["loss"], metrics(other).back()["loss"], 1e-5);
  }
};

TEST_F(Shards, EqualAWholeModelWithinRoundingWhileShardingAndRanksChange) {
  // Adam's default epsilon would blow the rounding error of gradients that are truly zero up into whole steps.
  const Words common{"train.steps=7", "optimizer.epsilon=1e-4", "optimizer.clip_norm=0.1", "train.loss_chunk=8"};
  const Words accumulating{"train.micro_batch_size=1"};
  train("whole", common, 1).result();
  int step = 0;
  for (const auto& [settings, ranks, words] : std::vector<std::tuple<Words, int, std::string>>{
           {kWeights, 3, "the weights are sharded over 3 ranks"},
           {kOptimizer + Words{"checkpoint.async=true"}, 2, "the optimizer is sharded over 2 ranks"},
           {kWeights, 1, "1 rank on"},
           {kOptimizer + accumulating, 3, "the optimizer is sharded over 3 ranks"},
           {kOptimizer + kInPairs, 4, "the optimizer is sharded over 2 ranks, in 2 replicas"},
           {kWeights + kInPairs + accumulating, 4, "the weights are sharded over 2 ranks, in 2 replicas"},
           {kWeights + Words{"train.recompute=true"}, 4, "the weights are sharded over 4 ranks"}}) {
    EXPECT_THAT(train("parts", common + settings, ranks, until(++step)).err, HasSubstr(words));
  }
  expect_equal_within_rounding("parts", "whole");
}

TEST_F(Shards, HaveTheBytesOfAWholeModelWithEveryRuleWhenReproducible) {
  const Words common =
      kReproducible + Words{"train.average=0.5", "model.dropout=0.1", "train.precision=bf16",
                            "model.freeze=block0.attention",
                            R"(optimizer={"clip_norm": 0.1, "groups": [{"match": "*.expand", "type": "muon"},
                                {"match": "*.qkv", "type": "lamb"}, {"match": "embedding", "type": "adafactor"},
                                {"match": "block0.feed_forward.output", "type": "sgd"}]})"};
  train("whole", common, 1).result();
  train("parts", common + kWeights, 3, until(1)).result();
  train("parts", common + kOptimizer + kInPairs, 4, until(2)).result();
  train("parts", common, 2, until(3)).result();
  train("parts", common + kWeights + Words{"checkpoint.async=true", "checkpoint.best.metric=loss"}, 4).result();
  EXPECT_EQ(state("parts"), state("whole"));
  EXPECT_EQ(read_file(scratch / "parts/checkpoints/best/model.safetensors"),
            read_file(newest_checkpoint("whole") / "model.safetensors"));
  EXPECT_THAT(names_in(newest_checkpoint("parts")),
              testing::ElementsAre("manifest.json", "model.safetensors", "optimizer.safetensors"));
}

TEST_F(Shards, ServeEveryKindOfModel) {
  const std::string images = R"(data={"type": "fake", "image_size": 6, "samples": 64, "eval_samples": 5})";
  scratch.write("pairs.tsv", "a\tb\n" + std::string(29, 'c') + "\t" + std::string(29, 'd') + "\nef\tg\n");
  for (const Words& model : std::vector<Words>{
           {R"(model={"type": "resnet", "depth": 8, "batch_norm": "synchronized"})", images},
           {R"(model={"type": "vit", "layers": 2, "heads": 2, "width": 64, "patch": 3})", images},
           {R"(model={"type": "reformer", "layers": 2, "heads": 2, "width": 64, "context": 16, "reversible": true})"},
           {R"(model={"type": "seq2seq", "layers": 1, "heads": 2, "width": 64, "context": 40})", "train.bleu=true",
            R"(data={"type": "parallel_text", "train": "pairs.tsv", "eval": "pairs.tsv", "tokenizer": "bytes"})"}}) {
    SCOPED_TRACE(model.front());
    const Words common =
        model + Words{"train.steps=2", "train.batch_size=4", R"(optimizer={"type": "sgd", "learning_rate": 0.01})"};
    const Json whole = train("whole", common, 2, {"--fresh"}).result()["eval"];
    EXPECT_EQ(train("parts", common + kWeights, 2, {"--fresh"}).result()["eval"].value("bleu", 0.),
              whole.value("bleu", 0.));
    expect_equal_within_rounding("parts", "whole");
  }
}

TEST_F(Shards, LoadAPretrainedFolderAndEvaluateASavedRun) {
  const Words common =
      kReproducible + Words{"train.steps=2", R"(data={"type": "fake", "samples": 64, "eval_samples": 5})",
                            R"(model={"pretrained": ")" + source_path("tests/data/hub/llama").string() + "\"}"};
  const double loss = train("whole", common, 1).result()["eval"]["loss"];
  train("parts", common + kWeights, 2).result();
  EXPECT_EQ(state("parts"), state("whole"));
  const Outcome evaluated = lockstep({"eval", "parts", "--threads", "1"}, 3);
  EXPECT_THAT(evaluated.err, HasSubstr("the weights are sharded over 3 ranks"));
  EXPECT_NEAR(evaluated.result()["loss"], loss, 1e-6);
}

TEST_F(Shards, StateInBf16ResumesExactlyAndKeepsUpdatesThatAreSmallerThanItsStep) {
  const Words narrow{"train.state_precision=bf16", "train.precision=auto", "train.micro_batch_size=1"};
  for (const auto& [sharding, ranks] :
       {std::pair{Words{}, 2}, {kWeights, 2}, {kOptimizer + kInPairs + Words{"optimizer.type=muon"}, 4}}) {
    train("whole", narrow + sharding, ranks, {"--fresh"}).result();
    train("parts", narrow + sharding, ranks, Words{"--fresh"} + until(2)).result();
    train("parts", narrow + sharding, ranks).result();
    EXPECT_EQ(state("parts"), state("whole"));
  }

  // The positions past the context get no gradient, so they only decay: by 2^-12 in each step, a sixteenth of the
  // least spacing of bf16. Rounding to nearest would leave them as they are.
  const Words decaying =
      narrow + Words{"model.max_context=512", "train.steps=33", R"(schedule={"type": "constant", "warmup_steps": 0})",
                     R"(optimizer={"learning_rate": 0.000244140625, "weight_decay": 1})"};
  const auto size_of_unused = [&](int step) {
    train("decay", decaying, 1, until(step)).result();
    const std::vector<float> table =
        read_f32_tensors(newest_checkpoint("decay") / "model.safetensors").at("embedding.positions");
    double sum = 0;
    for (const float value : std::span(table).subspan(8 * 96)) sum += std::abs(value);
    return sum;
  };
  const double first = size_of_unused(1);
  EXPECT_NEAR(size_of_unused(33) / first, std::pow(1 - 0x1p-12, 32), 2e-4);

  EXPECT_THAT(train("run", narrow + Words{"train.precision=f32"}, 1).error(),
              HasSubstr(R"(train.precision must be "bf16")"));
  EXPECT_THAT(train("run", narrow + kReproducible, 1).error(),
              AllOf(HasSubstr("train.state_precision"), HasSubstr("train.reproducible")));
}

TEST_F(Shards, CanBeDumpedAndDebuggedAndNameTheLayerThatDiverges) {
  const Words dump{"--dump", "*.weight", "--dump", "embedding.tokens"};
  train("whole", {}, 1, dump + until(1)).result();
  train("parts", kWeights, 3, dump + until(1)).result();
  EXPECT_LT(largest_difference("parts/dump-00000001.safetensors", "whole/dump-00000001.safetensors"), 1e-6);

  train("plain", kWeights, 2).result();
  train("debugged", kWeights, 2, {"--debug"}).result();
  EXPECT_EQ(state("debugged"), state("plain"));

  // The first steps blow up one layer's weights and no other's.
  const Words blown{"optimizer.learning_rate=1e9", "optimizer.weight_decay=1e9", "train.steps=9",
                    R"(model.freeze=["*", "!block1.*.expand.weight"])"};
  EXPECT_THAT(train("blown", kWeights + blown, 2).error(1),
              ContainsRegex("training diverged: .* first in block1.feed_forward"));
}

TEST_F(Shards, StopOnASignalAndBlameAFrozenRank) {
  const Words endless_job = on_ranks(2) + job(kWeights + Words{"train.steps=1e9", "train.timeout_seconds=2"});
  Process stopped = start(endless_job);
  stopped.await(" loss ");
  kill(rank_id(1), SIGUSR1);
  EXPECT_EQ(stopped.finish().status, 75);
  expect_last_step_saved();

  Process frozen = start(endless_job);
  frozen.await(" loss ");
  kill(rank_id(1), SIGSTOP);
  EXPECT_THAT(frozen.finish().error(1), ContainsRegex(R"(rank 1 \(.+\) has been silent)"));
}

}  // namespace
}  // namespace lockstep::test
