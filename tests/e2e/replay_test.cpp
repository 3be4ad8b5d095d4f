// Steps that check themselves.

#include "e2e/small_run.h"

namespace lockstep::test {
namespace {

class Replay : public SmallRun {
 protected:
  /// The faulty rank flips bits in one micro-batch of ten. Each token takes a logarithm for each head and for its loss.
  Outcome run_with_fault(int ranks, int faulty, const Words& settings = {}) const {
    const std::string script = "if [ $OMPI_COMM_WORLD_RANK = " + std::to_string(faulty) +
                               " ]; then export LD_PRELOAD=" LOCKSTEP_FLIP_BITS R"( FLIP_RUN=192; fi; exec "$@")";
    return run(mpirun() + Words{"-np", std::to_string(ranks), "sh", "-c", script, "sh", program()} +
               job(settings + Words{"train.batch_size=" + std::to_string(4 * ranks), "train.precision=f32",
                                    "train.steps=100", "train.verify_every=5", "checkpoint.every_steps=3"},
                   std::to_string(ranks)) +
               Words{"--fresh"});
  }
};

TEST_F(Replay, NamesARankThatFlipsABitAndSavesNothingMore) {
  const std::string message = run_with_fault(3, 1).error(1);
  EXPECT_THAT(message, AllOf(HasSubstr("computes wrongly"), HasSubstr("rank 1 ("), Not(HasSubstr("rank 0")),
                             Not(HasSubstr("rank 2"))));
  const int step = std::stoi(message.substr(message.find("step ") + 5));
  EXPECT_EQ(saved("3").back(), (step - 1) / 3 * 3);
  EXPECT_THAT(run_with_fault(2, 1).error(1), AllOf(HasSubstr("rank 0 ("), HasSubstr(" or rank 1 (")));
  EXPECT_THAT(run_with_fault(1, 0).error(1), HasSubstr("computes wrongly"));
  EXPECT_THAT(run_with_fault(3, 2, {"train.shard_weights=true"}).error(1),
              testing::ContainsRegex(R"(: rank 2 \([^ ]+\) computes wrongly)"));
}

TEST_F(Replay, RaisesNoFalseAlarmAndChangesNothing) {
  const std::string resnet = R"(model={"type": "resnet", "depth": 8, "batch_norm": "synchronized"})";
  const std::vector<Words> jobs{
      {"model.dropout=0.1", "train.shard_optimizer=true", "train.gradient_precision=bf16", "train.batch_size=2"},
      {R"(model={"type": "seq2seq", "layers": 1, "width": 16, "context": 16})", "train.reproducible=true",
       "train.micro_batch_size=2"},
      {resnet, R"(data={"type": "fake", "image_size": 6})"}};
  for (const Words& settings : jobs) {
    for (const std::string interval : {"0", "1"}) {
      lockstep(job(settings + Words{"train.steps=6", "train.verify_every=" + interval}, interval) + Words{"--fresh"}, 3)
          .result();
    }
    EXPECT_EQ(state("0"), state("1")) << settings.front();
  }
}

TEST_F(Replay, IsOnByDefault) {
  // With 111 micro-batches in a step, the first check comes before step 10, and so computes the 1,000th micro-batch.
  const Words faulty{"env", "LD_PRELOAD=" LOCKSTEP_FLIP_BITS, "FLIP_RUN=48", program()};
  const Words settings{"train.batch_size=111", "train.micro_batch_size=1", "train.precision=f32", "train.steps=10"};
  EXPECT_THAT(run(faulty + job(settings)).error(1), HasSubstr("step 10: "));
  EXPECT_EQ(run(faulty + job(settings + Words{"train.verify_every=0"}, "unchecked")).result()["status"], "completed");
}

}  // namespace

}  // namespace lockstep::test
