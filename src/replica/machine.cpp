#include "lockstep/replica/machine.h"

#include <algorithm>
#include <array>
#include <sstream>

#include "lockstep/cluster/resources.h"
#include "lockstep/core/activity.h"
#include "lockstep/core/log.h"
#include "lockstep/core/units.h"
#include "lockstep/plan/memory_fitting.h"

namespace lockstep {
namespace {

EngineChoices broadcast(const Cluster& cluster, const EngineChoices& choices) {
  return Json::parse(cluster.broadcast(Json(choices).dump())).get<EngineChoices>();
}

std::optional<TokenizerFiles> broadcast(const Cluster& cluster, const std::optional<TokenizerFiles>& files) {
  if (!cluster.broadcast_flag(files.has_value())) return {};
  TokenizerFiles unsent = files.value_or(TokenizerFiles{});
  TokenizerFiles shared;
  while (cluster.broadcast_flag(!unsent.empty())) {
    const auto file = cluster.is_root() ? unsent.extract(unsent.begin()) : TokenizerFiles::node_type{};
    const std::string name = cluster.broadcast(file ? file.key() : "");
    shared[name] = cluster.broadcast(file ? file.mapped() : "");
  }
  return shared;
}

/// Resident memory that Data::memory_bytes does not count, such as long file lists and a large tokenizer.
int64_t unforeseen_bytes(const Data& data) {
  constexpr int64_t kWithinTheReserve = 80 * kMebibyte;
  return round_up(std::max<int64_t>(0, resident_memory_bytes() - data.memory_bytes - kWithinTheReserve),
                  16 * kMebibyte);
}

}  // namespace

int loader_threads(const Data& data, const Target& target, int threads) {
  // A core decodes images far faster than it trains on them.
  return static_cast<int>(data.workers.value_or(target.has_own_memory() ? threads : ceil_div(threads, 8)));
}

int64_t most_bytes_of_a_rank(const JobPlan& plan, const Config& config, const Target& target) {
  if (target.has_own_memory()) return plan.total_memory_bytes();
  return plan.total_memory_bytes() - ceil_div(plan.host_snapshot_bytes(config), plan.options.ranks_on_host) +
         plan.snapshot_bytes(config);
}

Task load_task(const Machine& machine, const Config& config,
               const std::function<std::optional<TokenizerFiles>(const Config&)>& tokenizer, Purpose purpose) {
  const Cluster& cluster = machine.cluster;
  const activity::Phase phase("loading the data");
  DataIndex files;
  cluster.on_root([&] {
    files = config.data->index(purpose == Purpose::kEvaluation);
    files.tokenizer = tokenizer(config);
  });
  files.skips_training = cluster.broadcast_flag(files.skips_training);
  files.tokenizer = broadcast(cluster, files.tokenizer);
  for (std::string* split : {&files.train, &files.eval}) *split = cluster.broadcast(std::move(*split));
  Task task;
  cluster.together([&] { task = make_task(config, std::move(files), {machine.free_host_bytes, machine.threads}); });

  // Ranks that saw other data would build other programs, and wait for each other in different places.
  const Data& data = task.data;
  const std::string index =
      fmt::format("{} training and {} evaluation samples of {} with checksum {:08x}", data.train->size(),
                  data.eval_samples(), to_string(data.layout.fields.front().type), data.digest.crc32);
  const std::string remedy = "copy the same files to every host";
  cluster.require_alike({{"the files under `data`", index}}, remedy);
  // The data fills in keys such as model.classes.
  const std::string completed = fmt::format("{:08x}", crc32_of(task.config.text()));
  cluster.require_alike({{"the checksum of the config, as the data completes it", completed}}, remedy);
  return task;
}

JobPlan plan_to_fit(const Machine& machine, const Task& task, PlanOptions options, const EarlierChoices& earlier) {
  const Cluster& cluster = machine.cluster;
  const Target& target = machine.backend;
  const activity::Phase phase("planning");
  // Hosts may differ, and all ranks must decide alike. A device that prefers one of these can use those before it.
  constexpr std::array kPrecisions{DType::kF32, DType::kF16, DType::kBF16};
  const DType preferred = choose_precision(task.config, target, options.purpose);
  options.precision = kPrecisions.at(cluster.min(std::ranges::find(kPrecisions, preferred) - kPrecisions.begin()));
  options.ranks = cluster.size();
  options.rank = cluster.rank();
  options.ranks_on_host = static_cast<int>(cluster.min(cluster.ranks_on_this_host()));
  options.loader_threads = loader_threads(task.data, target, machine.threads);
  options.unforeseen_bytes = target.has_own_memory() ? 0 : cluster.max(unforeseen_bytes(task.data));
  JobPlan plan;
  cluster.together([&] { plan = plan_within(task, target, options, machine.free_memory_bytes, earlier); });
  options.micro_batch_size = cluster.min(plan.options.micro_batch_size);
  options.loss_chunk = cluster.min(plan.options.loss_chunk);
  options.fusions = plan.options.fusions;
  options.recompute = cluster.max(plan.options.recompute ? 1 : 0) == 1;
  options.sharding = {static_cast<Sharding::Level>(cluster.max(static_cast<int64_t>(plan.options.sharding.level))),
                      static_cast<int>(cluster.max(plan.options.sharding.ranks))};

  cluster.together([&] {
    if (options != plan.options) plan = plan_job(task, target, options);
    if (const auto misfit = explain_misfit(plan, task, target, machine.free_memory_bytes)) refuse("{}", *misfit);
  });
  const int64_t last_rows = (task.config.train.batch_size - 1) % plan.norm_group_size() + 1;
  if (last_rows == 1 && !plan.needs_two_rows.empty()) {
    log::warn(
        "{} sees one value for each channel in a micro-batch of one sample, and learns nothing from it; choose "
        "train.batch_size and train.micro_batch_size to leave none, or use larger images",
        plan.needs_two_rows);
  }
  return plan;
}

std::unique_ptr<Replica> allocate_replica(const Machine& machine, const Task& task, const JobPlan& plan,
                                          const EngineChoices& earlier_choices) {
  const Cluster& cluster = machine.cluster;
  // The peak so far may exceed training's, as after tokenizing a long document. Add 1%, because the log rounds the
  // figure.
  const int64_t so_far = machine.backend.has_own_memory() ? 0 : peak_memory_bytes() / 100 * 101;
  const int64_t most_bytes = cluster.max(std::max(so_far, most_bytes_of_a_rank(plan, task.config, machine.backend)));
  machine.prove_kernels(plan.graphs());
  const activity::Phase phase("preparing the kernels");
  const Sharding& sharding = plan.options.sharding;
  if (sharding.is_on() && sharding.ranks < cluster.size())
    machine.backend.connect({sharding.share_of(0).group(), sharding.replicas(cluster.size())});
  const ReplicaOptions options{plan.options.loader_threads};
  std::unique_ptr<Replica> replica;
  const auto allocate = [&] {
    if (replica) return;
    machine.backend.prepare(plan.graphs());
    machine.backend.expect_uploads(plan.states.bytes_of(StateKind::kTransfer));
    replica = std::make_unique<Replica>(task, plan, machine.backend, cluster, options);
  };
  if (EngineChoices* choices = machine.backend.engine_choices()) {
    *choices = earlier_choices;
    cluster.on_root(allocate);
    *choices = broadcast(cluster, *choices);
  }
  cluster.together(allocate);
  log::info("{} on {}: {}, {}", count_of(cluster.size(), "rank"), count_of(cluster.host_count(), "host"),
            machine.backend.description(), describe_precision(plan, task.config));
  log_savings(task, machine.backend, plan.options);
  if (plan.norm_group.ranks > 1) {
    log::info("batch norm is synchronized over the ranks, in groups of {}",
              std::min(plan.norm_group_size(), task.config.train.batch_size));
  }
  log::info("{} parameters, micro-batches of {}, at most {} of memory for each rank",
            format_count(plan.parameter_count()), plan.options.micro_batch_size, format_bytes(most_bytes));
  return replica;
}

}  // namespace lockstep
