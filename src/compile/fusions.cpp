#include "lockstep/compile/fusions.h"

#include "compile/passes.h"
#include "lockstep/compile/simplify.h"

namespace lockstep {

void rewrite_for_speed(Graph& graph, std::span<const Value> kept, const Rewrites& rewrites) {
  if (!rewrites.fusions && !rewrites.in_fp8) return;
  // The patterns are those of a graph without dead nodes, and with its residual sums folded in.
  prune(graph, kept);
  fuse(graph, kept);
  const auto run = [&](const std::function<void(Rewriter&)>& pass) {
    Rewriter rewriter(graph, kept);
    pass(rewriter);
    rewriter.finish();
  };
  if (rewrites.fusions) {
    run(join_loss_and_gradient);
    run(sum_columns_on_the_way);
  }
  // The products that the later passes add must keep their precision.
  if (rewrites.in_fp8) run([&](Rewriter& rewriter) { multiply_in_fp8(rewriter, rewrites.in_fp8); });
  if (!rewrites.fusions) return;
  for (const auto pass : {join_linear_and_gelu, normalize_by_gram_matrix, convolve_squares, pool_while_normalizing})
    run(pass);
}

}  // namespace lockstep
