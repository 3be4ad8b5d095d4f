// liblockstep_cuda.so itself, with NVIDIA's libraries, and the compiler that builds it.

#include <dlfcn.h>

#include "e2e/program.h"
#include "lockstep/backend/cuda/loader.h"

namespace lockstep::test {
namespace {

class RealModule : public Program {
 protected:
  static Words program_in(const Words& environment) {
    return Words{"env", "--unset=LOCKSTEP_CUDA_MODULE"} + environment + Words{program()};
  }

  void expect_refusal(const Words& environment, const std::string& cause, const std::string& remedy) const {
    const auto explanation = AllOf(HasSubstr(cause), HasSubstr(remedy));
    const Words lockstep = program_in(environment);
    EXPECT_THAT(run(lockstep + Words{"train", config("smoke_resnet"), "--device", "cuda"}).error(), explanation);
    const Outcome doctor = run(lockstep + Words{"doctor", "--device", "cpu", "--cases", "linear/"});
    EXPECT_EQ(doctor.status, 0) << doctor.err;
    EXPECT_THAT(doctor.out, explanation);
  }
};

TEST_F(RealModule, WithNoDriverSaysSo) {
  if (dlopen("libcuda.so.1", RTLD_LAZY) != nullptr) GTEST_SKIP() << "this host has a driver";
  expect_refusal({}, "there is no NVIDIA driver", "run on a node that has a card");
}

TEST_F(RealModule, WithTheToolkitsStubSaysSo) {
  const Path stub = LOCKSTEP_STUB_DRIVER;
  if (stub.parent_path().filename() != "stubs") GTEST_SKIP() << "this toolkit has no stub";
  std::filesystem::create_symlink(stub, scratch / "libcuda.so.1");
  const char* folders = std::getenv("LD_LIBRARY_PATH");
  expect_refusal({"LD_LIBRARY_PATH=" + scratch.path().string() + ":" + (folders != nullptr ? folders : "")},
                 "the CUDA toolkit's stub", "out of LD_LIBRARY_PATH");
}

// A library cannot be hidden from the loader, so a copy of the module asks for one by another name.
TEST_F(RealModule, WithAMissingLibraryNamesIt) {
  std::string bytes = read_file(LOCKSTEP_REAL_MODULE);
  const std::string missing = "libgone.so.2";
  bytes.replace(bytes.find("libnccl.so.2"), missing.size(), missing);
  expect_refusal({"LOCKSTEP_CUDA_MODULE=" + scratch.write("module.so", bytes).string()}, missing,
                 "install that library");
}

TEST_F(RealModule, PassesTheSelfTestOnACard) {
  unsetenv("LOCKSTEP_CUDA_MODULE");
  if (const auto reason = cuda::reason_to_skip()) GTEST_SKIP() << *reason;
  const Outcome outcome = run(program_in({}) + Words{"doctor", "--device", "cuda"});
  EXPECT_EQ(outcome.status, 0) << outcome.out << outcome.err;
}

TEST_F(RealModule, ItsCompilerRefusesAKernelThatSpillsRegisters) {
  // In a block of 1,024 a thread has 64 registers, and all of these values are live at once.
  scratch.write("kernel.cu", R"(
      __global__ void __launch_bounds__(1024) reverse(volatile float* data) {
        float values[COUNT];
        #pragma unroll
        for (int i = 0; i < COUNT; ++i) values[i] = data[i];
        #pragma unroll
        for (int i = 0; i < COUNT; ++i) data[i] = values[COUNT - 1 - i];
      })");
  const auto compile = [&](const std::string& count) {
    return run({"sh", "-c", LOCKSTEP_NVCC_COMMAND " -cubin kernel.cu -DCOUNT=" + count});
  };
  const Outcome fitting = compile("16");
  EXPECT_EQ(fitting.status, 0) << fitting.err;
  const Outcome spilling = compile("128");
  EXPECT_NE(spilling.status, 0);
  EXPECT_THAT(spilling.err, HasSubstr("spill"));
}

}  // namespace
}  // namespace lockstep::test
