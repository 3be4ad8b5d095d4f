#pragma once

#include <cublasLt.h>

#include <string>

#include "backend/cuda/matrix_product.h"
#include "backend/cuda/module/engine.h"
#include "backend/cuda/module/handles.h"

namespace lockstep::cuda {

std::string to_string(const MatrixProduct& product);

class CublasLt {
 public:
  CublasLt(cudaStream_t stream, bool tf32);

  /// cuBLASLt's engines for a product. All of them are deterministic.
  Candidates suggest(const MatrixProduct& product, int64_t workspace_bytes) const;

 private:
  cudaStream_t stream_;
  bool tf32_;
  Handle<cublasLtHandle_t, cublasLtDestroy> handle_;
};

}  // namespace lockstep::cuda
