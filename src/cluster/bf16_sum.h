#pragma once

#include <mpi.h>

namespace lockstep {

/// An MPI reduction that sums MPI_UINT16_T elements as bf16 numbers. MPI has no bf16 type.
MPI_Op bf16_sum();

}  // namespace lockstep
