#include "backend/cuda/module/survey.h"

#include <cublasLt.h>
#include <cudnn.h>
#include <dlfcn.h>
#include <fmt/format.h>
#include <fmt/ranges.h>
#include <link.h>
#include <nccl.h>

#include <algorithm>
#include <array>
#include <bit>
#include <filesystem>

#include "backend/cuda/kernels.h"

namespace lockstep::cuda {
namespace {

constexpr std::array kArchitectures{LOCKSTEP_CUDA_ARCHITECTURES};
constexpr int kCudaMajor = CUDART_VERSION / 1000;
constexpr int kLeastDriver = kCudaMajor >= 13 ? 580 : 525;
constexpr int64_t kLeastCudnn = 90800;
constexpr int64_t kLastCudnnForVolta = 91002;

/// 13020 is "13.2".
std::string cuda_version(int64_t number) { return fmt::format("{}.{}", number / 1000, number % 1000 / 10); }

/// 91900 is "9.19.0".
std::string library_version(int64_t number) {
  return fmt::format("{}.{}.{}", number / 10000, number % 10000 / 100, number % 100);
}

std::string real_path(const char* path) {
  std::error_code ignored;
  return std::filesystem::weakly_canonical(path, ignored);
}

template <class Function>
std::string file_that_defines(Function* function) {
  Dl_info info{};
  return dladdr(reinterpret_cast<void*>(function), &info) != 0 ? real_path(info.dli_fname) : "";
}

/// The runtime loads the driver's library itself. Its file is named after the driver's version.
std::string driver_file() {
  const std::unique_ptr<void, int (*)(void*)> driver(dlopen("libcuda.so.1", RTLD_LAZY), dlclose);
  link_map* map = nullptr;
  return driver && dlinfo(driver.get(), RTLD_DI_LINKMAP, &map) == 0 ? real_path(map->l_name) : "";
}

std::string explain(cudaError_t status, int driver) {
  if (status == cudaErrorStubLibrary) {
    return fmt::format("{} is the CUDA toolkit's stub, not a driver; take its folder out of LD_LIBRARY_PATH",
                       driver_file());
  }
  if (status == cudaErrorInsufficientDriver && driver == 0) {
    return fmt::format(
        "there is no NVIDIA driver (libcuda.so.1); run on a node that has a card and driver {} or newer, or start the "
        "container with its GPUs",
        kLeastDriver);
  }
  if (status == cudaErrorInsufficientDriver) {
    return fmt::format(
        "the NVIDIA driver is for CUDA {}, and this build needs CUDA {}; install driver {} or newer, or "
        "build with an older CUDA",
        cuda_version(driver), kCudaMajor, kLeastDriver);
  }
  if (status == cudaErrorNoDevice) {
    return "the NVIDIA driver shows no card; check CUDA_VISIBLE_DEVICES, and that the job or container was given one";
  }
  return fmt::format("the NVIDIA driver does not work: {}; see what `nvidia-smi` says", cudaGetErrorString(status));
}

/// Code runs on later cards of its generation, and the newest architecture's is also there for the driver to compile.
bool has_code_for(int capability) {
  return capability >= std::ranges::max(kArchitectures) || std::ranges::any_of(kArchitectures, [&](int built) {
           return built / 10 == capability / 10 && built <= capability;
         });
}

std::string find_obstacle(const std::vector<Card>& cards, int64_t cudnn) {
  if (cudnn < kLeastCudnn || cudnn == 91000 || cudnn == 91001) {
    return fmt::format("cuDNN {} is {}; put a newer one on LD_LIBRARY_PATH", library_version(cudnn),
                       cudnn < kLeastCudnn ? "older than " + library_version(kLeastCudnn) : "known to be faulty");
  }
  for (const Card& card : cards) {
    if (!has_code_for(card.compute_capability)) {
      return fmt::format("{} is sm_{}, and this build has code for sm_{}; {}", card.name, card.compute_capability,
                         fmt::join(kArchitectures, ", sm_"),
                         card.compute_capability >= 75   ? "run `scripts/build --cuda`"
                         : card.compute_capability >= 70 ? "build with CUDA 12"
                                                         : "the card is too old, so hide it in CUDA_VISIBLE_DEVICES");
    }
    if (card.compute_capability < 75 && cudnn > kLastCudnnForVolta) {
      return fmt::format("cuDNN {} has dropped {}; use cuDNN {}", library_version(cudnn), card.name,
                         library_version(kLastCudnnForVolta));
    }
  }
  return {};
}

int attribute(cudaDeviceAttr which, int card) {
  int value = 0;
  check(cudaDeviceGetAttribute(&value, which, card), "asking about the card");
  return value;
}

}  // namespace

Card describe_card(int index) {
  cudaDeviceProp properties{};
  check(cudaGetDeviceProperties(&properties, index), "asking about the card");
  const auto uuid = std::bit_cast<std::array<std::uint8_t, sizeof properties.uuid>>(properties.uuid);
  return {properties.name, 10 * properties.major + properties.minor, static_cast<int64_t>(properties.totalGlobalMem),
          fmt::format("{:02x}", fmt::join(uuid, ""))};
}

double memory_bandwidth(int index) {
  // The clock is in kHz and the bus in bits, and data moves twice a cycle.
  return 2e3 * attribute(cudaDevAttrMemoryClockRate, index) * attribute(cudaDevAttrGlobalMemoryBusWidth, index) / 8;
}

Survey take_survey() {
  // A call that fails leaves its version at 0, and the count of devices then says why.
  int driver = 0;
  int runtime = 0;
  int nccl = 0;
  cudaDriverGetVersion(&driver);
  cudaRuntimeGetVersion(&runtime);
  ncclGetVersion(&nccl);
  const auto cudnn = static_cast<int64_t>(cudnnGetVersion());

  Survey survey;
  survey.libraries.push_back({"driver", fmt::format("for CUDA {}", kCudaMajor),
                              driver > 0 ? "for CUDA " + cuda_version(driver) : "none", driver_file()});
  const auto add = [&](const char* name, int64_t built, int64_t loaded, auto format, auto* function) {
    survey.libraries.push_back(
        {name, format(built), loaded > 0 ? format(loaded) : "unknown", file_that_defines(function)});
    if (loaded > 0 && loaded < built) {
      survey.mismatches.push_back(
          fmt::format("{} {} is loaded, which is older than the {} of the build; check "
                      "LD_LIBRARY_PATH, or build against it",
                      name, format(loaded), format(built)));
    }
  };
  add("CUDA", CUDART_VERSION, runtime, cuda_version, &cudaRuntimeGetVersion);
  add("cuDNN", CUDNN_VERSION, cudnn, library_version, &cudnnGetVersion);
  add("cuBLAS", CUBLAS_VERSION, static_cast<int64_t>(cublasLtGetVersion()), library_version, &cublasLtGetVersion);
  add("NCCL", NCCL_VERSION_CODE, nccl, library_version, &ncclGetVersion);
  if (const auto major = static_cast<int>(cudnnGetCudartVersion() / 1000); major != kCudaMajor) {
    survey.mismatches.push_back(fmt::format(
        "cuDNN was made for CUDA {}, and this build for CUDA {}; install the matching one", major, kCudaMajor));
  }

  int count = 0;
  const cudaError_t status = cudaGetDeviceCount(&count);
  for (int index = 0; index < count; ++index) survey.cards.push_back(describe_card(index));
  survey.obstacle = count > 0 ? find_obstacle(survey.cards, cudnn)
                              : explain(status == cudaSuccess ? cudaErrorNoDevice : status, driver);
  return survey;
}

}  // namespace lockstep::cuda
