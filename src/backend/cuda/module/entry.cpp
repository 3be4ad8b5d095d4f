#include <string_view>

#include "backend/cuda/module/cuda_backend.h"
#include "backend/cuda/module/survey.h"

namespace lockstep::cuda {
namespace {

class CudaModule final : public Module {
 public:
  Survey survey() const override { return take_survey(); }

  std::unique_ptr<Backend> make_backend(int card, const Options& options, std::shared_ptr<const Ranks> ranks,
                                        CardNotes& notes) const override {
    return make_cuda_backend(card, options, ranks, notes);
  }
};

}  // namespace
}  // namespace lockstep::cuda

const lockstep::cuda::Module* lockstep_cuda_module(const char* build_id) {
  static const lockstep::cuda::CudaModule module;
  return build_id == std::string_view(LOCKSTEP_BUILD_ID) ? &module : nullptr;
}
