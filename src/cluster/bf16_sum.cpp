#include "cluster/bf16_sum.h"

#include "lockstep/core/bfloat16.h"

namespace lockstep {
namespace {

// NOLINTNEXTLINE(readability-non-const-parameter): the signature is MPI's.
void add_bf16(void* terms, void* totals, int* count, MPI_Datatype* /*type*/) {
  const auto* term = static_cast<const BFloat16*>(terms);
  auto* total = static_cast<BFloat16*>(totals);
  for (int at = 0, end = *count; at < end; ++at) total[at] = to_bfloat16(to_float(total[at]) + to_float(term[at]));
}

}  // namespace

MPI_Op bf16_sum() {
  static MPI_Op op = [] {
    MPI_Op made = MPI_OP_NULL;
    MPI_Op_create(add_bf16, /*commute=*/1, &made);
    return made;
  }();
  return op;
}

}  // namespace lockstep
