#include "cli/commands/declare.h"

#include <fstream>

#include "lockstep/diagnostics/profile.h"
#include "lockstep/formats/file.h"

namespace lockstep::cli {
namespace {

/// Why a trace cannot be written to this path, or an empty string if it can.
std::string fault_of_trace_path(const std::string& path) {
  if (path.empty() || std::filesystem::is_directory(path)) return "name a file, such as trace.json";
  if (!is_directory(std::filesystem::absolute(path).parent_path())) return "its folder does not exist";
  std::string first_line;
  std::getline(std::ifstream(path), first_line);
  return !is_present(path) || first_line == Profile::kTraceOpening
             ? ""
             : "it exists, and only a trace is overwritten; name another";
}

}  // namespace

CLI::Validator from_one_to(int64_t most) { return CLI::Range(int64_t{1}, most).description(""); }

CLI::Validator number_within(double least, double most) {
  return {[=](const std::string& text) {
            double value = 0;
            if (CLI::detail::lexical_cast(text, value) && value >= least && value <= most) return std::string();
            return fmt::format("it must be a number from {} to {}, got {}", least, most, text);
          },
          ""};
}

CLI::Validator one_of(std::vector<std::string> names) { return CLI::IsMember(std::move(names), CLI::ignore_case); }

CLI::Option* add_text(CLI::App& command, const std::string& name, std::optional<std::string>& value,
                      const std::string& description) {
  return command.add_option_function<std::string>(
      name, [&value](const std::string& text) { value = text; }, description);
}

void add_config(CLI::App& command, std::string& config) {
  command.add_option("CONFIG", config, "A JSON file, as `lockstep init NAME` writes, or a run folder")->required();
}

void add_model(CLI::App& command, std::string& model) {
  command
      .add_option(
          "MODEL", model,
          "A run folder (its best checkpoint if it keeps one, else its newest), a checkpoint, or a Hugging Face folder")
      ->required();
}

void add_settings(CLI::App& command, std::vector<std::string>& assignments) {
  command.add_option("--set", assignments, "Change a key of the config; the value is JSON, or else a string")
      ->type_name("KEY=VALUE")
      ->allow_extra_args(false);
}

void add_tokenizer(CLI::App& command, std::optional<std::string>& tokenizer) {
  add_text(command, "--tokenizer", tokenizer, "bytes, a tokenizer.json, a SentencePiece model, or a MODEL's")
      ->type_name("PATH");
}

CLI::Option* add_ranks(CLI::App& command, std::optional<int>& ranks, const std::string& description) {
  return command.add_option("--ranks", ranks, description)->check(from_one_to(65536));
}

void add_options(CLI::App& command, ComputeOptions& options) {
  add_settings(command, options.assignments);
  command.add_option("--device", options.device, "Where to compute")->transform(one_of({"auto", "cpu", "cuda"}));
  command.add_option("--precision", options.precision, "Of activations and working weights")
      ->transform(one_of({"auto", "f32", "bf16", "f16"}));
  command.add_option("--threads", options.threads, "For each rank; by default its share of the cores")
      ->check(from_one_to(1024));
}

void add_options(CLI::App& command, GeneratingOptions& options) {
  command
      .add_option("--max-tokens", options.max_tokens,
                  "The most new tokens; by default 100, 1,024 for an answer, or what suits a translation")
      ->check(from_one_to(1'000'000'000));
  command
      .add_option("--temperature", options.temperature,
                  "0 takes the likeliest token, as by default; with --top-k or --top-p the default is 1")
      ->check(number_within(0, 1000));
  command.add_option("--top-k", options.top_k, "Sample among this many of the likeliest tokens")
      ->check(number_within(0, 1e9));
  command.add_option("--top-p", options.top_p, "Sample among the fewest tokens that have this much probability")
      ->check(number_within(0, 1));
  command.add_option("--seed", options.seed, "For sampling")->capture_default_str();
  command.add_flag("--json", options.json, "Print a line for each prompt, with the new text and tokens");
  add_tokenizer(command, options.tokenizer);
}

void add_options(CLI::App& command, LaunchOptions& options) {
  CLI::Option* ranks =
      add_ranks(command, options.ranks, "Start this many ranks through mpirun; by default one for each GPU");
  CLI::Option* hosts =
      command.add_option("--hosts", options.hosts, "Spread them over these hosts: a,b,c")->needs(ranks);
  command.add_option("--hostfile", options.hostfile, "Or over those in this Open MPI host file")
      ->needs(ranks)
      ->excludes(hosts);
}

void add_options(CLI::App& command, ProfileOptions& options) {
  CLI::Option* profile = command.add_flag("--profile", options.is_on, "Time a few steps op by op, and write a trace");
  command.add_option("--trace", options.trace, "Where to write it; trace.json by default")
      ->type_name("FILE")
      ->needs(profile)
      ->check(fault_of_trace_path);
}

}  // namespace lockstep::cli
