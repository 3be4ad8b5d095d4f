#pragma once

#include "lockstep/backend/cuda/module.h"

namespace lockstep::cuda {

/// See Module::make_backend().
std::unique_ptr<Backend> make_cuda_backend(int card, const Options& options, const std::shared_ptr<const Ranks>& ranks,
                                           CardNotes& notes);

}  // namespace lockstep::cuda
