#pragma once

#include <mpi.h>

namespace lockstep {

/// Adds MPI_UINT16_T elements as the bf16 numbers that they hold. MPI has no such type.
MPI_Op bf16_sum();

}  // namespace lockstep
