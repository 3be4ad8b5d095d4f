#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "lockstep/core/error.h"
#include "lockstep/core/integer.h"
#include "lockstep/core/stopwatch.h"

namespace lockstep {
class Cluster;
}

namespace lockstep::cli {

struct GenerationArguments {
  std::optional<std::string> prompt;
  std::string input;
  std::optional<int64_t> max_tokens;
  std::optional<double> temperature;
  int64_t top_k = 0;
  double top_p = 1;
  std::optional<int64_t> beams;
  double length_penalty = 1;
  int64_t seed = 0;
};

/// The command line. Each command reads the part that it takes.
struct Arguments {
  ExitStatus (*command)(const Arguments&, const Cluster&) = nullptr;
  std::string name;  ///< The command's.
  bool runs_on_ranks = false;
  Stopwatch since_launch;
  std::string help;  ///< What to print where there is no command: the help or the version.

  std::string config;
  std::string model;
  std::vector<std::string> settings;
  std::string device = "auto";
  std::optional<std::string> precision;
  std::optional<int> threads;

  std::optional<int> ranks;
  std::string hosts;
  std::string hostfile;

  std::optional<std::string> output;
  std::optional<int64_t> stop_after;
  bool resume = false;
  bool fresh = false;
  std::optional<std::string> from;
  int restarts = 0;
  bool watch = false;
  bool bleu = false;
  bool json = false;
  bool plans_generating = false;
  std::optional<std::string> gpu;
  int64_t steps = 10;
  bool profile = false;
  std::optional<std::string> trace;
  bool debug = false;
  std::vector<std::string> dump;
  std::optional<int64_t> dump_step;
  std::optional<std::string> example;
  bool markdown = false;
  bool data_only = false;
  std::vector<std::string> cases;
  bool list = false;
  std::vector<std::string> files;
  int64_t top = 5;
  std::string layer;
  std::optional<std::string> pool;
  std::string output_file;
  std::string export_folder;
  int64_t shard_bytes = 5'000'000'000;
  std::optional<std::string> tokenizer;
  std::optional<int64_t> vocabulary;
  std::optional<std::string> field;
  int64_t shard_tokens = 1'000'000'000;
  GenerationArguments generation;
};

/// Where --profile writes.
std::filesystem::path trace_path(const Arguments& arguments, const std::filesystem::path& usual_folder);

/// Refuses a wrong command line.
Arguments parse_arguments(int argc, const char* const* argv);

ExitStatus run_train(const Arguments& arguments, const Cluster& cluster);
ExitStatus run_plan(const Arguments& arguments, const Cluster& cluster);
ExitStatus run_bench(const Arguments& arguments, const Cluster& cluster);
ExitStatus run_eval(const Arguments& arguments, const Cluster& cluster);
ExitStatus run_predict(const Arguments& arguments, const Cluster& cluster);
ExitStatus run_embed(const Arguments& arguments, const Cluster& cluster);
ExitStatus run_generate(const Arguments& arguments, const Cluster& cluster);
ExitStatus run_tokenize(const Arguments& arguments, const Cluster& cluster);
ExitStatus run_export(const Arguments& arguments, const Cluster& cluster);
ExitStatus run_inspect(const Arguments& arguments, const Cluster& cluster);
ExitStatus run_report(const Arguments& arguments, const Cluster& cluster);
ExitStatus run_init(const Arguments& arguments, const Cluster& cluster);
ExitStatus run_schema(const Arguments& arguments, const Cluster& cluster);
ExitStatus run_doctor(const Arguments& arguments, const Cluster& cluster);

}  // namespace lockstep::cli
