#include "lockstep/diagnostics/profile.h"

#include <fmt/ranges.h>

#include <algorithm>

#include "lockstep/core/log.h"
#include "lockstep/formats/file.h"
#include "lockstep/ops/reduction.h"
#include "lockstep/report/table.h"

namespace lockstep {
namespace {

struct Total : LaunchTime {
  int64_t calls = 0;
};

/// Sums the times by op, or by layer and op, with the slowest first.
std::vector<Total> totals_of(std::span<const LaunchTime> times, bool by_layer) {
  std::map<std::pair<std::string, std::string>, Total> by_name;
  for (const LaunchTime& time : times) {
    const std::string path = by_layer ? time.path : "";
    Total& total = by_name.try_emplace({path, time.op}, Total{LaunchTime{path, time.op}}).first->second;
    ++total.calls;
    total.seconds += time.seconds;
    total.cost = {total.cost.flops + time.cost.flops, total.cost.bytes + time.cost.bytes};
  }
  std::vector<Total> totals;
  totals.reserve(by_name.size());
  for (auto& entry : by_name) totals.push_back(std::move(entry.second));
  std::ranges::stable_sort(totals, std::greater{}, &Total::seconds);
  return totals;
}

std::string rate_of(const Total& total) {
  if (total.cost.flops > 0) return fmt::format("{:.0f} GFLOP/s", total.cost.flops / total.seconds / 1e9);
  return total.cost.bytes > 0 ? fmt::format("{:.1f} GB/s", static_cast<double>(total.cost.bytes) / total.seconds / 1e9)
                              : "";
}

std::string profile_tables(std::span<const LaunchTime> times, double steps) {
  constexpr std::size_t kLayersShown = 20;
  const auto seconds_of = [&](const auto& counts) {
    double seconds = 0;
    for (const LaunchTime& time : times) seconds += counts(time) ? time.seconds : 0;
    return seconds;
  };
  const double all = seconds_of([](const LaunchTime& /*time*/) { return true; });
  const auto milliseconds = [&](double seconds) { return fmt::format("{:.2f} ms", 1e3 * seconds / steps); };
  const auto share = [&](double seconds) { return fmt::format("{:.1f}%", 100 * seconds / all); };

  Table layers{{"The slowest layers", "Op", "Time", "Share", "Rate"}};
  for (const Total& total : totals_of(times, /*by_layer=*/true)) {
    if (layers.size() <= kLayersShown)
      layers.push_back({total.path, total.op, milliseconds(total.seconds), share(total.seconds), rate_of(total)});
  }
  Table ops{{"Op", "Calls", "Time", "Share", "Rate"}};
  for (const Total& total : totals_of(times, /*by_layer=*/false)) {
    ops.push_back({total.op, fmt::format("{:.0f}", static_cast<double>(total.calls) / steps),
                   milliseconds(total.seconds), share(total.seconds), rate_of(total)});
  }
  Table parts{{"A step", milliseconds(all), ""}};
  const auto add_part = [&](const char* name, double seconds) {
    parts.push_back({name, milliseconds(seconds), share(seconds)});
  };
  add_part("convolutions, matrix products and attention",
           seconds_of([](const LaunchTime& time) { return time.cost.flops > 0; }));
  add_part("waiting for data", seconds_of([](const LaunchTime& time) { return time.op == kWaitForData; }));
  add_part("waiting for the all-reduce",
           seconds_of([](const LaunchTime& time) { return time.op == ops::AllReduceWait::kName; }));
  return format_table(layers, 2) + "\n" + format_table(ops, 1) + "\n" + format_table(parts, 1);
}

}  // namespace

void Profile::time_step(Replica& replica, double learning_rate) {
  Step& step = steps_.emplace_back(Step{elapsed_});
  cluster_.together([] {});
  replica.step(learning_rate, &step.times);
  double seconds = 0;
  for (const LaunchTime& time : step.times) seconds += time.seconds;
  elapsed_ += static_cast<double>(cluster_.max(std::llround(1e9 * seconds))) / 1e9;
}

void Profile::report(const Path& trace) const {
  if (steps_.empty()) return;
  std::vector<LaunchTime> times;
  for (const Step& step : steps_) times.insert(times.end(), step.times.begin(), step.times.end());
  log::info_line(profile_tables(times, static_cast<double>(steps_.size())));

  // Rank by rank, so that none but rank 0 ever holds more than two ranks' events.
  std::string events;
  for (int rank = 0; rank < cluster_.size(); ++rank) {
    const std::string more = cluster_.broadcast(rank == cluster_.rank() ? trace_events() : "", rank);
    if (cluster_.is_root()) events += (rank > 0 ? ",\n" : "") + more;
  }
  cluster_.on_root([&] { replace_file(trace, fmt::format("{}\n{}\n]}}\n", kTraceOpening, events)); });
  log::info("the trace is in {}; Perfetto opens it", trace.string());
}

Record Profile::last_step() const {
  const auto figures = [](const LaunchTime& time) {
    return Record{{"seconds", time.seconds}, {"bytes", time.cost.bytes}, {"flops", time.cost.flops}};
  };
  std::vector<Record> ops;
  for (const Total& total : totals_of(steps_.back().times, /*by_layer=*/false)) {
    ops.push_back(Record{{"op", total.op}, {"calls", total.calls}}.add(figures(total)));
  }
  std::vector<Record> layers;
  for (const LaunchTime& time : steps_.back().times)
    layers.push_back(Record{{"name", time.path}, {"op", time.op}}.add(figures(time)));
  return {{"profile", Record::list(ops)}, {"layers", Record::list(layers)}};
}

std::string Profile::trace_events() const {
  const auto event = [&](const char* kind, const std::string& name) {
    return Record{{"ph", kind}, {"name", name}, {"pid", cluster_.rank() + 1}, {"tid", cluster_.rank() + 1}};
  };
  std::vector events{
      event("M", "process_name").add("args", Record{{"name", cluster_.describe(cluster_.rank())}}.nested()).json()};
  for (const Step& step : steps_) {
    // Use whole nanoseconds, since trace viewers drop events that overlap by a rounding error.
    int64_t now = std::llround(1e9 * step.start);
    for (const LaunchTime& time : step.times) {
      const auto nanoseconds = static_cast<int64_t>(1e9 * time.seconds);
      const Record span{{"cat", time.op},
                        {"ts", static_cast<double>(now) / 1e3},
                        {"dur", static_cast<double>(std::max<int64_t>(0, nanoseconds - 2)) / 1e3}};
      events.push_back(event("X", time.path + " " + time.op).add(span).json());
      now += nanoseconds;
    }
  }
  return fmt::format("{}", fmt::join(events, ",\n"));
}

}  // namespace lockstep
