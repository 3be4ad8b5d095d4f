#include "cli/kernel_proof.h"

#include <fmt/ranges.h>

#include <algorithm>

#include "cli/checkups.h"
#include "lockstep/backend/cuda/loader.h"
#include "lockstep/core/activity.h"
#include "lockstep/core/log.h"
#include "lockstep/core/stopwatch.h"
#include "lockstep/core/units.h"
#include "lockstep/selftest/selection.h"

namespace lockstep::cli {
namespace {

using cuda::CardNotes, cuda::Options;

/// The cases' tolerances cover the known roundings, and a card's fast exponentials and divisions add more. An error of
/// up to this many times the tolerance counts as rounding, so that a healthy card is not rejected.
constexpr double kMostRounding = 4;

std::string note_of(const std::string& kernel, const Options& options) {
  return fmt::format("passed: {}{}{}{}", kernel, options.deterministic ? "" : ", nondeterministic",
                     options.graphs ? "" : ", without graphs",
                     options.attention == Options::Attention::kOwn ? ", own attention" : "");
}

/// The options for the self-test's cases. Their tolerances assume full f32, and they include shapes that cuDNN's
/// attention does not support. Nothing is autotuned, since the job's own engines are checked as they are chosen.
Options options_for_cases(Options options) {
  options.tf32 = false;
  options.autotune = false;
  options.staging_bytes = 4 * kMebibyte;
  if (options.attention == Options::Attention::kCudnn) options.attention = Options::Attention::kAuto;
  return options;
}

void prove_case(Backend& backend, const selftest::Selected& selected, CardNotes& notes) {
  const auto& [test_case, precision, kernels] = selected;
  notes.take_used();
  CaseOutcome outcome = run_case(backend, *test_case, precision);
  const auto is_wrong = [&] { return !(outcome.share_of_allowance <= kMostRounding); };

  // Rule out the library engines that were used, and retry. If the case still fails with none left, our kernel is
  // wrong.
  std::set<std::string> suspects;
  std::set<std::string> used = notes.take_used();
  for (; is_wrong() && !outcome.device_lost && !used.empty(); used = notes.take_used()) {
    for (const std::string& note : used) notes.suspect(note);
    suspects.merge(used);
    outcome = run_case(backend, *test_case, precision);
  }
  if (outcome.device_lost && used.contains(CardNotes::kWrongAttention)) notes.add(CardNotes::kWrongAttention);
  if (!is_wrong()) {
    for (const std::string& note : suspects) notes.add(note);
  }
  if (outcome.failure.empty()) return;

  const std::string finding = fmt::format("the self-test's case {}, which runs {}: {}", test_case->name,
                                          fmt::join(kernels, ", "), outcome.failure);
  if (outcome.device_lost) fail("the device has faulted in {}", finding);
  if (is_wrong()) {
    refuse(
        "a kernel that this job needs is wrong on {}, in {}. Try another --precision or --device cpu, and report what "
        "`lockstep doctor` prints",
        backend.description(), finding);
  }
  log::warn("this card rounds more than expected in {}", finding);
}

void prove_on_this_card(selftest::Kernels kernels, const Options& options, const Cluster& cluster) {
  CardNotes& notes = cuda::card_notes(cluster);
  const std::set<std::string> known = notes.read();
  std::erase_if(kernels, [&](const std::string& kernel) { return known.contains(note_of(kernel, options)); });
  if (kernels.empty()) return;

  const Stopwatch stopwatch;
  const std::unique_ptr<Backend> backend = cuda::make_lone_backend(options_for_cases(options), cluster);
  const std::vector<selftest::Selected> cases = selftest::select_cases(kernels, *backend);
  log::info("checking {} that this build has not yet run on this kind of card",
            count_of(std::ssize(kernels), "kernel"));
  for (const selftest::Selected& selected : cases) prove_case(*backend, selected, notes);
  log::info("{} passed in {:.1f} s", count_of(std::ssize(cases), "case"), stopwatch.seconds());

  // Only passes are recorded: a failure may be this one card's, and other cards of its kind share the file.
  bool noted = true;
  for (const std::string& kernel : kernels) noted &= notes.add(note_of(kernel, options));
  if (!noted) {
    log::warn("{} cannot be written, so each start repeats that check; set XDG_CACHE_HOME to a folder that can",
              notes.file().string());
  }
}

}  // namespace

void prove_kernels(const Graphs& graphs, const Options& options, const Cluster& cluster) {
  const activity::Phase phase("checking the kernels");
  // Hosts need not share a cache folder, so on each host the first rank with each kind of card runs the check.
  const std::string kind = cuda::card_notes(cluster).file();
  const std::vector<std::string> kinds = cluster.gather_on_host(kind);
  const bool is_first = std::ranges::find(kinds, kind) - kinds.begin() == cluster.rank_on_this_host();
  cluster.together([&] {
    if (is_first) prove_on_this_card(selftest::kernels_of(graphs), options, cluster);
  });
}

}  // namespace lockstep::cli
