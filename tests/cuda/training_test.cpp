#include <sstream>

#include "cuda/simulation.h"
#include "support/images.h"

namespace lockstep::test {
namespace {

namespace fs = std::filesystem;
using testing::IsEmpty;

class CudaTraining : public Simulation {
 protected:
  void expect_to_match_the_cpu(const Words& job) const {
    train(job, "cpu", "cpu");
    train(job, "cuda", "captured");
    EXPECT_TRUE(agree("captured", "cpu"));
    train(job + set({"cuda.graphs=false"}), "cuda", "uncaptured");
    EXPECT_TRUE(agree("uncaptured", "cpu"));

    for (const auto& [first, second] : {std::pair{"cpu", "cuda"}, {"cuda", "cpu"}}) {
      const std::string folder = std::string("from-") + first;
      train(job + Words{"--stop-after", "2"}, first, folder);
      EXPECT_THAT(train(job, second, folder).err, HasSubstr("resuming from step 2"));
      EXPECT_TRUE(agree(folder, "cpu")) << folder;
    }
  }

  /// Timing may choose other engines for each fresh run, so both runs go on from the same first step.
  void expect_exact_resume(const Words& job) const {
    const ScratchFolder runs;
    const std::string whole = runs / "whole";
    const std::string resumed = runs / "resumed";
    train(job + set({"checkpoint.every_steps=1", "checkpoint.keep=9"}), "cuda", whole);
    fs::copy(whole, resumed, fs::copy_options::recursive);
    while (newest_checkpoint(resumed).filename() != "step-00000001") fs::remove_all(newest_checkpoint(resumed));
    EXPECT_THAT(train(job, "cuda", resumed).err, HasSubstr("resuming from step 1"));
    for (const char* file : {"model.safetensors", "optimizer.safetensors"}) {
      EXPECT_TRUE(read_file(newest_checkpoint(resumed) / file) == read_file(newest_checkpoint(whole) / file))
          << file << " of " << testing::PrintToString(job);
    }
  }

  void train_traced(const Words& job, const std::string& trace) const {
    fs::create_directory(scratch / trace);
    run_on_two_ranks(job + Words{"--device", "cuda", "--output", "run"}, {"GPUSIM_TRACE=" + trace}).result();
  }

  /// The lines of a device's trace that start with `prefix`.
  Words traced(const std::string& file, const std::string& prefix) const {
    Words lines;
    std::istringstream stream(read_file(scratch / file));
    for (std::string line; std::getline(stream, line);) {
      if (line.starts_with(prefix)) lines.push_back(line);
    }
    return lines;
  }
};

TEST_F(CudaTraining, AResNetMatchesTheCpuAndResumesOnEitherDevice) { expect_to_match_the_cpu(resnet_job()); }

TEST_F(CudaTraining, SynchronizedAndFrozenBatchNormMatchTheCpu) {
  for (const std::string mode : {"synchronized", "frozen"}) {
    const Words job = resnet_job() + set({"model.batch_norm=" + mode, "train.steps=2"});
    for (const std::string device : {"cpu", "cuda"}) train(job, device, mode + device);
    EXPECT_TRUE(agree(mode + "cuda", mode + "cpu")) << mode;
  }
}

TEST_F(CudaTraining, DpoWithQloraOnGemmaAndABertMatchTheCpu) {
  scratch.write("p.csv", "prompt,chosen,rejected\nab,cd,e\nf,ghijkl,m\nno,p,qr\n");
  const Words preferences =
      set({R"(model={"type": "gemma3", "layers": 2, "heads": 2, "width": 16, "feed_forward": 16, "local_window": 3,
                 "global_every": 2, "lora": {"rank": 4}, "frozen_precision": "nf4"})",
           R"(data={"type": "preferences", "train": "p.csv", "eval_fraction": 0})", "train.shard_weights=true"});
  const Words bert = set({R"(model={"type": "bert", "layers": 1, "heads": 2, "width": 16, "context": 8})"});
  const Words common = set({"train.steps=2", R"(optimizer={"epsilon": 1e-3})"});
  for (const auto& [name, settings] : {std::pair{"dpo-", preferences}, {"bert-", bert}}) {
    for (const std::string device : {"cpu", "cuda"})
      train(transformer_job() + settings + common, device, name + device);
    EXPECT_TRUE(agree(name + std::string("cuda"), name + std::string("cpu"))) << name;
  }
}

TEST_F(CudaTraining, AVitAndAPartlyFrozenResNetMatchTheCpu) {
  const Words vit = set(
      {R"(model={"type": "vit", "layers": 1, "heads": 2, "width": 16, "patch": 3})", R"(optimizer={"epsilon": 1e-4})"});
  for (const auto& [name, settings] : {std::pair{"vit-", vit}, {"frozen-", set({"model.freeze=stage2"})}}) {
    for (const std::string device : {"cpu", "cuda"}) train(resnet_job() + settings, device, name + device);
    EXPECT_TRUE(agree(name + std::string("cuda"), name + std::string("cpu"))) << name;
  }
}

TEST_F(CudaTraining, AConvNextWithAModernRecipeMatchesTheCpu) {
  write_image_folder(scratch, "set", pictures(2));
  const Words job =
      resnet_job() +
      set({R"(model={"type": "convnext", "depths": [1, 1, 1, 1], "widths": [4, 4, 8, 8], "patch": 1, "initial_scale": 1, "drop_path": 0.5})",
           R"(data={"type": "image_folder", "train": "set", "image_size": 8, "augment": "erase", "erase_fill": "noise", "mixup": 1})",
           R"(optimizer={"epsilon": 1e-3})", "train.loss=binary", "train.steps=2"});
  for (const std::string device : {"cpu", "cuda"}) train(job, device, device);
  EXPECT_TRUE(agree("cuda", "cpu"));
}

TEST_F(CudaTraining, APromptedVitAndASearchMatchTheCpu) {
  const Words prompted =
      resnet_job() +
      set({R"(model={"type": "vit", "layers": 1, "heads": 1, "width": 8, "patch": 3, "prompts": {"length": 1}})",
           R"(optimizer={"epsilon": 1e-4})", "continual.tasks=2", "data.classes=4"});
  const Words search =
      Words{"train", config("clrs_bfs")} +
      set({"model.width=8", "model.heads=1", "model.steps=2", "optimizer.epsilon=1e-3", "train.steps=2",
           "train.batch_size=2",
           R"(data={"type": "bfs", "max_nodes": 5, "eval_nodes": 7, "eval_samples": 2, "levels": 2})"});
  for (const auto& [name, job] : {std::pair{"prompted-", prompted}, {"search-", search}}) {
    for (const std::string device : {"cpu", "cuda"}) train(job, device, name + device);
    EXPECT_TRUE(agree(name + std::string("cuda"), name + std::string("cpu"))) << name;
  }
}

TEST_F(CudaTraining, AGptMatchesTheCpuAndResumesOnEitherDevice) { expect_to_match_the_cpu(transformer_job()); }

TEST_F(CudaTraining, ATuringTrainsInF16WithShardedWeightsAndWithoutNcclsMemory) {
  const Words settings = set({"model.layers=1", "train.shard_weights=true", "train.steps=3", "cuda.self_test=false"});
  EXPECT_EQ(train(transformer_job("auto") + settings, "cuda", "cuda",
                  {"GPUSIM_COMPUTE_CAPABILITY=75", "GPUSIM_NCCL_MEMORY=0"})
                .result()["precision"],
            "f16");
  train(transformer_job("f16") + settings, "cpu", "cpu");
  EXPECT_TRUE(losses_agree("cuda", "cpu", 0x1p-10));
}

TEST_F(CudaTraining, Fp8MatchesItsEmulation) {
  const Words job =
      transformer_job("bf16") + set({"model.layers=1", "model.width=64", "model.feed_forward=64", "model.context=16",
                                     "train.fp8=true", "train.steps=2", "cuda.self_test=false"});
  for (const std::string device : {"cpu", "cuda"})
    EXPECT_THAT(train(job, device, device).err, HasSubstr("with fp8 products"));
  EXPECT_TRUE(losses_agree("cuda", "cpu", 0x1p-7));
}

TEST_F(CudaTraining, AQwen3MatchesTheCpu) {
  const Words job = transformer_job() + set({"model.type=qwen3", "model.kv_heads=1", "model.layers=1"});
  for (const std::string device : {"cpu", "cuda"}) train(job, device, device);
  EXPECT_TRUE(agree("cuda", "cpu"));
}

TEST_F(CudaTraining, AModernGptWithMuonLambAndAnAverageMatchesTheCpuAndRecordsEveryRanksEngines) {
  const Words job =
      transformer_job() +
      set({R"(model={"type": "modern_gpt", "layers": 1, "heads": 1, "width": 16, "feed_forward": 24, "context": 8})",
           R"(optimizer.groups=[{"match": "*.attention.output", "type": "lamb"}])", "train.average=0.5"});
  for (const std::string device : {"cpu", "cuda"}) train(job, device, device);
  EXPECT_TRUE(agree("cuda", "cpu"));

  run(rank() + job + Words{"--device", "cuda", "--output", "alone"}).result();
  const auto problems_of = [&](const std::string& folder) {
    const Json engines = Json::parse(read_file(newest_checkpoint(folder) / "manifest.json")).at("engines");
    Words names;
    for (const auto& engine : engines.items()) names.push_back(engine.key());
    return names;
  };
  EXPECT_THAT(problems_of("cuda"), AllOf(Not(IsEmpty()), testing::ContainerEq(problems_of("alone"))));
}

TEST_F(CudaTraining, ALlamaMatchesTheCpuAndGeneratesTheSameText) {
  const Words job = transformer_job() + set({"model.type=llama", "model.kv_heads=1", "model.layers=1",
                                             "model.max_context=64", "data.vocabulary=256"});
  for (const std::string device : {"cpu", "cuda"}) train(job, device, device);
  EXPECT_TRUE(agree("cuda", "cpu"));

  scratch.write("prompts", "short\nlong enough for the program that takes many tokens\n");
  const auto generate = [&](const std::string& device) {
    return run(rank() + Words{"generate", "cpu", "--input", "prompts", "--beams", "2", "--max-tokens", "4", "--json",
                              "--precision", "f32", "--device", device});
  };
  const Outcome on_cuda = generate("cuda");
  EXPECT_EQ(on_cuda.status, 0) << on_cuda.err;
  EXPECT_EQ(on_cuda.out, generate("cpu").out);
}

TEST_F(CudaTraining, AReformerAndATranslatorMatchTheCpuAndGenerateTheSameText) {
  scratch.write("prompts", "a\nprompt");
  for (const std::string type : {"reformer", "seq2seq"}) {
    const Words job =
        transformer_job() +
        set({"model.type=" + type, "model.layers=1", "model.width=16", "model.heads=1", "model.context=10",
             "model.attention=hashed", "model.hashed_chunk=4", "model.reversible=true", "data.vocabulary=256",
             "train.steps=2", "train.loss_chunk=12", R"(optimizer={"type": "adafactor", "learning_rate": 0.001})"});
    for (const std::string device : {"cpu", "cuda"}) train(job, device, type + device);
    EXPECT_TRUE(agree(type + "cuda", type + "cpu")) << type;

    const auto generate = [&](const std::string& device) {
      return run(rank() + Words{"generate", type + "cpu", "--input", "prompts", "--beams", "2", "--max-tokens", "3",
                                "--json", "--precision", "f32", "--device", device});
    };
    const Outcome on_cuda = generate("cuda");
    EXPECT_EQ(on_cuda.status, 0) << on_cuda.err;
    EXPECT_EQ(on_cuda.out, generate("cpu").out);
  }
}

TEST_F(CudaTraining, AModelOfSeveralBucketsMatchesTheCpu) {
  const Words job = Words{"train", config("smoke_transformer"), "--precision", "f32"} +
                    set({"model.width=512", "model.layers=3", "model.context=4", "optimizer.type=sgd", "train.steps=2",
                         "train.batch_size=3", "data.eval_samples=2", "cuda.autotune=false"});
  train(job, "cpu", "cpu");
  train_traced(job, "trace");
  EXPECT_TRUE(agree("run", "cpu"));
  EXPECT_GT(traced("trace/0", "captured ncclAllReduce").size(), 1);
}

TEST_F(CudaTraining, AShardedOptimizerMatchesTheCpuAlsoWithBf16OnTheWire) {
  const Words job = transformer_job() + set({"model.layers=1", "train.shard_optimizer=true"});
  train(job, "cpu", "cpu");
  train(job + Words{"--stop-after", "2"}, "cuda", "cuda");
  train(job, "cuda", "cuda");
  EXPECT_TRUE(agree("cuda", "cpu"));
  train(job + set({"train.gradient_precision=bf16"}), "cuda", "narrow");
  EXPECT_TRUE(losses_agree("narrow", "cpu", 0x1p-8));
  EXPECT_FALSE(agree("narrow", "cpu"));
}

TEST_F(CudaTraining, ShardedWeightsMatchTheCpuAndTheBytesOfWholeOnesWhileRanksChange) {
  const Words job = transformer_job() + set({"model.layers=1", "model.context=8"});
  const auto train_on = [&](int ranks, const Words& arguments) {
    return run(mpirun() + Words{"-np", std::to_string(ranks)} + rank({"GPUSIM_DEVICES=4"}) + arguments +
               Words{"--device", "cuda"})
        .result();
  };
  const auto train_in_parts = [&](const Words& settings) {
    const Words parts = job + settings + Words{"--output", "parts", "--stop-after"};
    train_on(3, parts + Words{"1", "--fresh"} + set({"train.shard_weights=true"}));
    train_on(4, parts + Words{"2"} + set({"train.shard_weights=true", "train.shard_ranks=2"}));
    train_on(1, parts + Words{"3"});
    train_on(2, parts + Words{"4"} + set({"train.shard_optimizer=true"}));
  };
  train(job, "cpu", "cpu");
  train_in_parts({});
  EXPECT_TRUE(agree("parts", "cpu"));

  const Words reproducible =
      set({"train.reproducible=true", R"(optimizer.groups=[{"match": "*.qkv", "type": "lamb"}])"});
  train_on(1, job + reproducible + Words{"--output", "whole"});
  train_in_parts(reproducible);
  for (const char* file : {"model.safetensors", "optimizer.safetensors"})
    EXPECT_TRUE(read_file(newest_checkpoint("parts") / file) == read_file(newest_checkpoint("whole") / file)) << file;
}

TEST_F(CudaTraining, ShardedStateInBf16FollowsTheCpuAndChecksItsSteps) {
  const Words job = transformer_job("bf16") + set({"model.layers=1", "model.context=8", "train.shard_weights=true",
                                                   "train.state_precision=bf16", "train.verify_every=2"});
  for (const std::string device : {"cpu", "cuda"}) train(job, device, device);
  EXPECT_TRUE(losses_agree("cuda", "cpu", 0x1p-8));
}

TEST_F(CudaTraining, Tf32AndBf16MoveTheLossesByLessThanTheirOwnRounding) {
  train(transformer_job(), "cpu", "cpu");
  train(transformer_job() + set({"cuda.tf32=true"}), "cuda", "tf32");
  EXPECT_TRUE(losses_agree("tf32", "cpu", 0x1p-11));
  EXPECT_FALSE(agree("tf32", "cpu"));
  train(transformer_job("bf16"), "cuda", "bf16");
  EXPECT_TRUE(losses_agree("bf16", "cpu", 0x1p-8));
}

TEST_F(CudaTraining, AResNetResumesToTheSameBytes) {
  for (const char* precision : {"f32", "bf16"}) expect_exact_resume(resnet_job(precision));
}

TEST_F(CudaTraining, AGptWithDropoutResumesToTheSameBytes) {
  for (const char* precision : {"f32", "bf16"}) {
    expect_exact_resume(transformer_job(precision) + set({"model.attention_dropout=0.1"}));
  }
}

TEST_F(CudaTraining, OnlyRankZeroTunesAndOnlyInTheFirstLaunch) {
  const auto stored_engines = [&] {
    return Json::parse(read_file(newest_checkpoint("run") / "manifest.json"))["engines"];
  };
  prove_kernels(resnet_job() + Words{"--device", "cuda"});
  train_traced(resnet_job() + Words{"--stop-after", "1"}, "first");
  const Json chosen = stored_engines();
  train_traced(resnet_job(), "second");
  EXPECT_FALSE(chosen.empty());
  EXPECT_EQ(stored_engines(), chosen);

  EXPECT_THAT(traced("first/0", "cudaEventElapsedTime"), Not(IsEmpty()));
  const Words engines = traced("first/0", "captured cu");
  EXPECT_THAT(engines, testing::Contains(HasSubstr("cudnnBackendExecute, engine")));
  for (const char* device : {"first/1", "second/0", "second/1"}) {
    EXPECT_THAT(traced(device, "cudaEventElapsedTime"), IsEmpty()) << device;
    Words same_programs = traced(device, "captured cu");
    same_programs.resize(engines.size());  // The second launch goes on to evaluate.
    EXPECT_EQ(same_programs, engines) << device;
  }
}

TEST_F(CudaTraining, AReproducibleRunHasTheSameBytesOnAnyRanks) {
  const Words cards{"GPUSIM_DEVICES=4"};
  for (const Words& job : {resnet_job("bf16") + set({"optimizer.clip_norm=0.5"}), transformer_job()}) {
    const ScratchFolder runs;
    for (const int ranks : {1, 2, 3, 4}) {
      const Path folder = runs / std::to_string(ranks);
      run_ranks(std::vector(ranks, cards),
                job + set({"train.reproducible=true", "train.steps=2"}) + Words{"--device", "cuda", "--output", folder})
          .result();
      for (const char* file : {"model.safetensors", "optimizer.safetensors"}) {
        EXPECT_TRUE(read_file(newest_checkpoint(folder) / file) == read_file(newest_checkpoint(runs / "1") / file))
            << ranks << " " << file;
      }
    }
  }
}

TEST_F(CudaTraining, AReproducibleRunTimesNothingAndExchangesNcclsMemory) {
  train_traced(resnet_job() + set({"train.reproducible=true", "train.steps=1", "cuda.self_test=false"}), "trace");
  EXPECT_THAT(traced("trace/0", "cudaEventElapsedTime"), IsEmpty());
  EXPECT_THAT(traced("trace/0", "ncclMemAlloc"), Not(IsEmpty()));
}

TEST_F(CudaTraining, ARunThatBeganWithoutFusionsGoesOnWithoutThem) {
  const Words job = transformer_job() + set({"model.layers=1", "cuda.autotune=false", "cuda.self_test=false"});
  const Words unfused = job + set({"cuda.fusions=false"});
  const auto is_fused = [&](const std::string& folder) {
    return Json::parse(read_file(newest_checkpoint(folder) / "manifest.json")).value("fusions", false);
  };
  train(job + Words{"--stop-after", "1"}, "cuda", "fused");
  train(unfused, "cuda", "whole");
  train(unfused + Words{"--stop-after", "1"}, "cuda", "resumed");
  train(job, "cuda", "resumed");
  EXPECT_TRUE(is_fused("fused"));
  EXPECT_FALSE(is_fused("resumed"));
  EXPECT_TRUE(read_file(newest_checkpoint("resumed") / "model.safetensors") ==
              read_file(newest_checkpoint("whole") / "model.safetensors"));
}

TEST_F(CudaTraining, UncapturedLaunchesNoGraph) {
  train_traced(resnet_job() + Words{"--stop-after", "1"}, "captured");
  train_traced(resnet_job() + set({"cuda.graphs=false"}), "uncaptured");
  EXPECT_THAT(traced("captured/0", "cudaGraphLaunch"), Not(IsEmpty()));
  EXPECT_THAT(traced("uncaptured/0", "cudaGraphLaunch"), IsEmpty());
}

TEST_F(CudaTraining, OpByOpGivesTheCpusWeightsAndNamesALayerThatIsNotFinite) {
  train(resnet_job(), "cpu", "cpu");
  train(resnet_job() + Words{"--debug", "--dump", "head"}, "cuda", "checked");
  EXPECT_TRUE(agree("checked", "cpu"));
  const Words blown = set({"optimizer.learning_rate=1e9", "optimizer.weight_decay=1e9", "output_dir=null"});
  EXPECT_THAT(run(rank({}) + resnet_job() + blown + Words{"--debug", "--device", "cuda", "--ranks", "1"}).error(1),
              testing::ContainsRegex(R"(step 2: st[a-z0-9.]+ \([a-z_]+\) is the first)"));
}

TEST_F(CudaTraining, IsCleanUnderTheSanitizers) {
  module = "sanitized";
  train(resnet_job() + set({"train.steps=2", "cuda.autotune=false"}), "cuda", "run");
}

}  // namespace
}  // namespace lockstep::test
