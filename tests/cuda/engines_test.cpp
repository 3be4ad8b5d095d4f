// What a job does about libraries that are wrong, refuse, fault or hang.

#include <regex>

#include "cuda/simulation.h"

namespace lockstep::test {
namespace {

using testing::ContainsRegex;

/// The first convolution engine that f32 may use, and the first algorithm of cuBLASLt's.
const std::string kFirstConvolution = "engine 6 of a convolution";
const std::string kFirstProduct = "cublasLtMatmul, reduction 2";

class CudaEngines : public Simulation {
 protected:
  CudaEngines() { cache = scratch / "cache"; }

  static Words short_resnet() { return resnet_job() + set({"train.steps=2", "cuda.autotune=false"}); }
  static Words short_gpt(const std::string& precision) {
    return transformer_job(precision) + set({"model.layers=1", "train.steps=2"});
  }

  Outcome start_on_one_rank(const Words& job, const std::string& fault) const {
    return run(rank({"GPUSIM_DEVICES=1", fault}) + job + Words{"--device", "cuda", "--output", "run"});
  }

  static std::ptrdiff_t count(const std::string& text, const std::string& pattern) {
    const std::regex expression(pattern);
    return std::distance(std::sregex_iterator(text.begin(), text.end(), expression), {});
  }

  std::string weights(const std::string& folder) const {
    return read_file(newest_checkpoint(folder) / "model.safetensors");
  }
};

TEST_F(CudaEngines, TheKernelsAreProvedOnceForEachKindOfCard) {
  const Words job = short_gpt("f32") + set({"output_dir=null"}) + Words{"--device", "cuda"};
  const auto checks = [&](const Words& environment, const Words& settings = {}) {
    const Outcome outcome = run_on_two_ranks(job + set(settings), environment);
    EXPECT_EQ(outcome.status, 0) << outcome.err;
    return outcome.err;
  };
  EXPECT_THAT(checks({}), ContainsRegex("checking [0-9]+ kernels .*\n[0-9]+ cases passed"));
  EXPECT_THAT(checks({}), Not(HasSubstr("checking")));
  EXPECT_THAT(checks({}, {R"(optimizer={"type": "sgd"})"}), HasSubstr("checking 1 kernel "));
  EXPECT_THAT(checks({"GPUSIM_COMPUTE_CAPABILITY=80"}), HasSubstr("checking"));

  const Path not_a_folder = scratch.write("file", "");
  EXPECT_THAT(checks({"XDG_CACHE_HOME=" + not_a_folder.string()}), ContainsRegex("warning: .* cannot be written"));
}

TEST_F(CudaEngines, OneThatIsWrongIsNamedAndPassedOver) {
  train(short_resnet(), "cpu", "cpu");
  const std::string log = train(short_resnet(), "cuda", "cuda", {"GPUSIM_WRONG_WORK=" + kFirstConvolution}).err;
  EXPECT_EQ(count(log, "warning: convolution: cuDNN's eng6 gives wrong results for .* passed over"), 1) << log;
  EXPECT_TRUE(agree("cuda", "cpu"));
}

// 96 rows are a micro-batch of this job, and no case of the self-test has them.
TEST_F(CudaEngines, OneThatIsWrongOnlyAtTheJobsShapesIsPassedOverEvenIfItIsOnRecord) {
  const Words job = short_gpt("f32") + set({"cuda.autotune=false"});
  train(job, "cpu", "cpu");
  train(job + Words{"--stop-after", "1"}, "cuda", "cuda");
  const Words fault{"GPUSIM_WRONG_WORK=" + kFirstProduct, "GPUSIM_WRONG_EXTENT=96"};
  EXPECT_THAT(train(job, "cuda", "cuda", fault).err,
              ContainsRegex("cuBLASLt's algorithm 3.0.0.0.0 gives wrong results for f32.96,"));
  EXPECT_TRUE(agree("cuda", "cpu"));
}

TEST_F(CudaEngines, OneThatFaultsIsReportedAsAFaultAndPassedOverAtTheNextStart) {
  const std::string fault = "GPUSIM_FAULTING_WORK=" + kFirstProduct;
  // Each op has its own note.
  for (const char* op : {"linear", "linear_grad_input", "linear_grad_weight"}) {
    EXPECT_THAT(
        start_on_one_rank(short_gpt("f32"), fault).error(1),
        AllOf(HasSubstr("cuBLASLt's algorithm 3.0.0.0.0 has faulted the device"), HasSubstr("illegal memory access"),
              HasSubstr("Start the job again"), Not(HasSubstr("no engine"))))
        << op;
  }
  const Outcome outcome = start_on_one_rank(short_gpt("f32"), fault);
  EXPECT_EQ(outcome.result()["status"], "completed");
  EXPECT_THAT(outcome.err, HasSubstr("algorithm 3.0.0.0.0 has faulted this kind of card before"));
}

TEST_F(CudaEngines, RestartsGoOnWhileEachNotesAnEngine) {
  const Words job = short_gpt("f32") + Words{"--ranks", "1", "--restarts", "3"};
  EXPECT_EQ(start_on_one_rank(job, "GPUSIM_FAULTING_WORK=" + kFirstProduct).result()["status"], "completed");
}

TEST_F(CudaEngines, OneThatHangsIsNotedBeforeTheWatchdogEndsTheJob) {
  const Words job = short_gpt("bf16") + set({"train.timeout_seconds=4"});
  const std::string fault = "GPUSIM_HANGING_WORK=engine 0 of attention backward";
  EXPECT_THAT(start_on_one_rank(job, fault).error(1),
              ContainsRegex("eng0 has faulted .* not finished a program in 2 s"));
  EXPECT_EQ(start_on_one_rank(job, fault).result()["status"], "completed");
}

TEST_F(CudaEngines, ProductsAndConvolutionsWithoutAnEngineRunOnPlainKernels) {
  const Words no_cublas{"GPUSIM_REFUSED_WORK=cublasLtMatmul"};
  const Words no_cudnn{"GPUSIM_REFUSED_WORK=a convolution"};
  for (const char* precision : {"f32", "bf16"}) {
    EXPECT_TRUE(ops_pass("linear/", precision, no_cublas));
    EXPECT_TRUE(ops_pass("convolution/", precision, no_cudnn));
  }
  train(short_gpt("f32"), "cpu", "cpu");
  const std::string log = train(short_gpt("f32"), "cuda", "cuda", no_cublas).err;
  EXPECT_EQ(count(log, "warning: .*linear: there is no engine .* plain and slow kernel"), 1) << log;
  EXPECT_TRUE(agree("cuda", "cpu"));
}

// With dropout, the same bytes show that neither pass has gone to cuDNN, whose masks are others.
TEST_F(CudaEngines, AttentionThatCudnnRefusesOrGetsWrongRunsBothPassesOnOurKernel) {
  const Words job = short_gpt("bf16") + set({"model.attention_dropout=0.1", "cuda.autotune=false"});
  EXPECT_THAT(train(job + set({"cuda.attention=own"}), "cuda", "own").err, Not(HasSubstr("attention")));
  EXPECT_THAT(train(job, "cuda", "cudnn").err, Not(HasSubstr("attention")));
  EXPECT_FALSE(weights("cudnn") == weights("own"));
  for (const std::string fault : {"GPUSIM_REFUSED_WORK=attention backward", "GPUSIM_REFUSED_WORK=attention forward",
                                  "GPUSIM_WRONG_WORK=attention forward"}) {
    const std::string log = train(job, "cuda", fault, {fault}).err;
    EXPECT_EQ(count(log, "attention runs on Lockstep's own kernel"), 1) << log;
    EXPECT_TRUE(weights(fault) == weights("own")) << fault;
  }
  EXPECT_THAT(start_on_one_rank(job + set({"cuda.attention=cudnn"}), "GPUSIM_REFUSED_WORK=attention backward").error(),
              ContainsRegex(R"(cuda.attention is "cudnn", but cuDNN has no engine for attention_grad)"));
}

TEST_F(CudaEngines, RefusedAttentionTrainsToTheCpusLosses) {
  train(short_gpt("f32"), "cpu", "cpu");
  train(short_gpt("bf16"), "cuda", "cuda", {"GPUSIM_REFUSED_WORK=attention backward"});
  EXPECT_TRUE(losses_agree("cuda", "cpu", 0x1p-8));
}

// The last micro-batch has a row of padding, which has no keys. The simulated cuDNN gives NaN for such a row.
TEST_F(CudaEngines, PaddedCrossGroupedAndWindowedAttentionTrainOnCudnnToTheCpusLosses) {
  const Words small = set({"model.width=16", "model.heads=2", "model.context=10", "cuda.attention=cudnn",
                           "cuda.autotune=false", "cuda.self_test=false"});
  for (const Words& model :
       {Words{"model.type=seq2seq"}, Words{"model.type=llama", "model.kv_heads=1", "model.sliding_window=3"}}) {
    train(short_gpt("f32") + small + set(model), "cpu", model.front() + " on cpu");
    train(short_gpt("bf16") + small + set(model), "cuda", model.front() + " on cuda");
    EXPECT_TRUE(losses_agree(model.front() + " on cuda", model.front() + " on cpu", 0x1p-8)) << model.front();
  }
}

// A trial holds dropout only to its spread. The case of 67 tokens compares it exactly.
TEST_F(CudaEngines, AttentionThatFailsOnlyTheSelfTestIsRememberedAsWrong) {
  const Words fault{"GPUSIM_WRONG_WORK=attention backward", "GPUSIM_WRONG_EXTENT=67"};
  EXPECT_THAT(train(short_gpt("bf16"), "cuda", "first", fault).err, HasSubstr("cuDNN's has failed the self-test"));
  EXPECT_THAT(train(short_gpt("bf16"), "cuda", "second").err, HasSubstr("cuDNN's has failed the self-test"));
  EXPECT_THAT(start_on_one_rank(short_gpt("bf16") + set({"cuda.attention=cudnn"}), "GPUSIM_DEVICES=1").error(),
              HasSubstr("cuDNN's has failed the self-test"));
}

// A trial's numbers are whole, and a case's are not.
TEST_F(CudaEngines, OneThatFailsOnlyTheSelfTestIsPassedOverAndRefusesNoJob) {
  const Words job = short_gpt("f32") + set({"cuda.autotune=false"});
  const std::string finding = "algorithm 3.0.0.0.0 has failed the self-test";
  train(job, "cpu", "cpu");
  EXPECT_THAT(train(job, "cuda", "first", {"GPUSIM_WRONG_WORK=" + kFirstProduct, "GPUSIM_WRONG_FRACTIONS=1"}).err,
              HasSubstr(finding));
  EXPECT_TRUE(agree("first", "cpu"));
  EXPECT_THAT(train(job, "cuda", "second").err, HasSubstr(finding));
}

TEST_F(CudaEngines, TheDoctorGoesOnAfterAFailureAndNamesAFault) {
  module = "index_off_by_one";
  const Words doctor{"doctor", "--device", "cuda",      "--ranks",     "1",         "--precision",
                     "f32",    "--cases",  "max_pool/", "layer_norm/", "training/t"};
  const Outcome wrong = run(rank() + doctor);
  EXPECT_EQ(wrong.status, 1);
  EXPECT_GT(count(wrong.out, "FAILED  max_pool/"), 1) << wrong.out;
  EXPECT_THAT(wrong.out, HasSubstr("ok      3 steps of a gpt"));

  const Outcome faulted = run(rank({"GPUSIM_FAULTING_WORK=Normalizer"}) + doctor);
  EXPECT_THAT(faulted.out, AllOf(HasSubstr("FAILED  max_pool/"), ContainsRegex("FAILED  layer_norm/.*illegal memory")));
  EXPECT_THAT(faulted.err, HasSubstr("error: the device has faulted in layer_norm/"));
}

}  // namespace
}  // namespace lockstep::test
