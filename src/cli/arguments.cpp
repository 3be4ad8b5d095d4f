#include "cli/arguments.h"

#include <CLI/CLI.hpp>

#include <fstream>
#include <limits>

#include "cli/version.h"
#include "lockstep/config/schema.h"
#include "lockstep/core/error.h"
#include "lockstep/formats/file.h"
#include "lockstep/train/profile.h"

namespace lockstep::cli {
namespace {

CLI::Validator from_one_to(int64_t most) { return CLI::Range(int64_t{1}, most).description(""); }

/// CLI11's own ranges let a NaN pass.
CLI::Validator number_within(double least, double most) {
  return {[=](const std::string& text) {
            double value = 0;
            if (CLI::detail::lexical_cast(text, value) && value >= least && value <= most) return std::string();
            return fmt::format("it must be a number from {} to {}, got {}", least, most, text);
          },
          ""};
}

CLI::Validator one_of(std::vector<std::string> names) { return CLI::IsMember(std::move(names), CLI::ignore_case); }

/// Newer versions of CLI11 would take an empty text, as from an unset shell variable, for a missing option.
CLI::Option* add_text(CLI::App& command, const std::string& name, std::optional<std::string>& value,
                      const std::string& description) {
  return command.add_option_function<std::string>(
      name, [&value](const std::string& text) { value = text; }, description);
}

CLI::App* add_plain_command(CLI::App& app, Arguments& arguments, const std::string& name,
                            const std::string& description, decltype(Arguments::command) run) {
  CLI::App* command = app.add_subcommand(name, description);
  return command->callback([&arguments, command, name, run] {
    arguments.runs_on_ranks = command->get_option_no_throw("--hosts") != nullptr;
    arguments.command = run;
    arguments.name = name;
  });
}

void add_settings(CLI::App& command, Arguments& arguments) {
  command.add_option("--set", arguments.settings, "Change a key of the config; the value is JSON, or else a string")
      ->type_name("KEY=VALUE")
      ->allow_extra_args(false);
}

/// Adds a command with the options of those that compute.
CLI::App* add_command(CLI::App& app, Arguments& arguments, const std::string& name, const std::string& description,
                      decltype(Arguments::command) run) {
  CLI::App* command = add_plain_command(app, arguments, name, description, run);
  add_settings(*command, arguments);
  command->add_option("--device", arguments.device, "Where to compute")->transform(one_of({"auto", "cpu", "cuda"}));
  command->add_option("--precision", arguments.precision, "Of activations and working weights")
      ->transform(one_of({"auto", "f32", "bf16"}));
  command->add_option("--threads", arguments.threads, "For each rank; by default its share of the cores")
      ->check(from_one_to(1024));
  return command;
}

void add_config(CLI::App& command, Arguments& arguments) {
  command.add_option("CONFIG", arguments.config, "A JSON file, as `lockstep init NAME` writes, or a run folder")
      ->required();
}

void add_model(CLI::App& command, Arguments& arguments) {
  command
      .add_option(
          "MODEL", arguments.model,
          "A run folder (its best checkpoint if it keeps one, else its newest), a checkpoint, or a Hugging Face folder")
      ->required();
}

void add_model_and_files(CLI::App& command, Arguments& arguments, const std::string& description) {
  add_model(command, arguments);
  command.add_option("FILE", arguments.files, description)->required();
}

void add_tokenizer(CLI::App& command, Arguments& arguments) {
  add_text(command, "--tokenizer", arguments.tokenizer, "bytes, a tokenizer.json, a SentencePiece model, or a MODEL's")
      ->type_name("PATH");
}

CLI::Option* add_ranks(CLI::App& command, Arguments& arguments, const std::string& description) {
  return command.add_option("--ranks", arguments.ranks, description)->check(from_one_to(65536));
}

void add_launch_options(CLI::App& command, Arguments& arguments) {
  CLI::Option* ranks =
      add_ranks(command, arguments, "Start this many ranks through mpirun; by default one for each GPU");
  CLI::Option* hosts =
      command.add_option("--hosts", arguments.hosts, "Spread them over these hosts: a,b,c")->needs(ranks);
  command.add_option("--hostfile", arguments.hostfile, "Or over those in this Open MPI host file")
      ->needs(ranks)
      ->excludes(hosts);
}

/// Empty if a trace may be written there.
std::string fault_of_trace_path(const std::string& path) {
  if (path.empty() || std::filesystem::is_directory(path)) return "name a file, such as trace.json";
  if (!is_directory(std::filesystem::absolute(path).parent_path())) return "its folder does not exist";
  std::string first_line;
  std::getline(std::ifstream(path), first_line);
  return !is_present(path) || first_line == Profile::kTraceOpening
             ? ""
             : "it exists, and only a trace is overwritten; name another";
}

void add_profile(CLI::App& command, Arguments& arguments) {
  CLI::Option* profile =
      command.add_flag("--profile", arguments.profile, "Time a few steps op by op, and write a trace");
  command.add_option("--trace", arguments.trace, "Where to write it; trace.json by default")
      ->type_name("FILE")
      ->needs(profile)
      ->check(fault_of_trace_path);
}

void add_debugging(CLI::App& command, Arguments& arguments) {
  command.add_flag("--debug", arguments.debug, "Run op by op, and stop at the first that faults or is not finite");
  CLI::Option* dump =
      command.add_option("--dump", arguments.dump, "Write the activations and gradients of the layers that match")
          ->type_name("PATTERN")
          ->allow_extra_args(false);
  command.add_option("--dump-step", arguments.dump_step, "Of this step; by default the first of the launch")
      ->type_name("STEP")
      ->check(from_one_to(std::numeric_limits<int64_t>::max()))
      ->needs(dump);
}

void add_config_commands(CLI::App& app, Arguments& arguments) {
  CLI::App* init = add_plain_command(app, arguments, "init", "Write a commented config to start from", run_init);
  init->add_option("NAME", arguments.config, "It writes NAME.json")->required();
  init->add_option("--example", arguments.example,
                   "The shipped config to copy; by default the one called NAME, or smoke_resnet")
      ->transform(one_of(example_names()));
  add_plain_command(app, arguments, "schema", "Print the JSON Schema of configs", run_schema)
      ->add_flag("--markdown", arguments.markdown, "Print the reference of all keys in its place");
}

void add_generate(CLI::App& app, Arguments& arguments) {
  GenerationArguments& wanted = arguments.generation;
  CLI::App* command =
      add_command(app, arguments, "generate", "Continue or translate a prompt, or each line of a file", run_generate);
  add_model(*command, arguments);
  CLI::App* source = command->add_option_group("Text")->require_option(1);
  add_text(*source, "--prompt", wanted.prompt, "The text to continue")->type_name("TEXT");
  source->add_option("--input", wanted.input, "A prompt on each line")->type_name("FILE");
  command
      ->add_option("--max-tokens", wanted.max_tokens,
                   "The most new tokens; by default 100, or what suits a translation")
      ->check(from_one_to(1'000'000'000));
  command
      ->add_option("--temperature", wanted.temperature,
                   "0 takes the likeliest token, as by default; with --top-k or --top-p the default is 1")
      ->check(number_within(0, 1000));
  command->add_option("--top-k", wanted.top_k, "Sample among this many of the likeliest tokens")
      ->check(number_within(0, 1e9));
  command->add_option("--top-p", wanted.top_p, "Sample among the fewest tokens that have this much probability")
      ->check(number_within(0, 1));
  command->add_option("--beams", wanted.beams, "Search with this many beams; by default 1, or 4 to translate")
      ->check(from_one_to(1024));
  command
      ->add_option("--length-penalty", wanted.length_penalty,
                   "A beam scores its log-probability over its length to this power")
      ->check(number_within(-10, 10))
      ->capture_default_str();
  command->add_option("--seed", wanted.seed, "For sampling")->capture_default_str();
  command->add_flag("--json", arguments.json, "Print a line for each prompt, with the new text and tokens");
  add_tokenizer(*command, arguments);
}

void add_tokenize(CLI::App& app, Arguments& arguments) {
  CLI::App* command =
      add_plain_command(app, arguments, "tokenize", "Turn text into token files, or train a vocabulary", run_tokenize);
  command->add_option("FILE", arguments.files, "Text or JSON records, compressed or not, or folders of them")
      ->required();
  command->add_option("--output", arguments.output_file, "The file to write")->type_name("PATH")->required();
  CLI::App* work = command->add_option_group("Work")->require_option(1);
  add_tokenizer(*work, arguments);
  work->add_option("--train-vocabulary", arguments.vocabulary, "Train a SentencePiece model of this many pieces")
      ->type_name("N")
      ->check(from_one_to(10'000'000));
  add_text(*command, "--field", arguments.field, "Read every file as JSON records, with the text under this key");
  command->add_option("--shard-tokens", arguments.shard_tokens, "The most tokens in a file")
      ->check(from_one_to(std::numeric_limits<std::int32_t>::max()))
      ->capture_default_str();
  command->add_option("--threads", arguments.threads, "By default all cores")->check(from_one_to(1024));
}

}  // namespace

std::filesystem::path trace_path(const Arguments& arguments, const std::filesystem::path& usual_folder) {
  return arguments.trace.value_or(usual_folder / "trace.json");
}

Arguments parse_arguments(int argc, const char* const* argv) {
  Arguments arguments;
  CLI::App app("Trains a ResNet or a Transformer, alone or data-parallel under mpirun.", "lockstep");
  app.set_version_flag("--version", version_text);
  app.require_subcommand(0, 1);

  CLI::App* train = add_command(app, arguments, "train", "Train, or go on training, and print a summary", run_train);
  add_config(*train, arguments);
  add_launch_options(*train, arguments);
  add_profile(*train, arguments);
  add_debugging(*train, arguments);
  add_text(*train, "--output", arguments.output, "The run folder, in place of output_dir")->type_name("DIR");
  train->add_option("--stop-after", arguments.stop_after, "Save and stop at this step; the schedule stays as it is")
      ->type_name("STEP")
      ->check(from_one_to(std::numeric_limits<int64_t>::max()));
  CLI::Option* resume = train->add_flag("--resume", arguments.resume, "Go on even though the config has changed");
  train->add_flag("--fresh", arguments.fresh, "Set the old run aside and start anew")->excludes(resume);
  add_text(*train, "--from", arguments.from,
           "Branch a new run from this checkpoint, with its optimizer and its place in the data")
      ->type_name("CHECKPOINT");
  train->add_option("--restarts", arguments.restarts, "Start a failed job again from its last checkpoint, this often")
      ->check(CLI::Range(0, 1'000'000).description(""))
      ->needs("--ranks");

  CLI::App* plan =
      add_command(app, arguments, "plan", "Show the parameters and the memory, allocating nothing", run_plan);
  add_config(*plan, arguments);
  add_ranks(*plan, arguments, "Plan for this many ranks on this machine");
  add_text(*plan, "--gpu", arguments.gpu,
           "Plan for a card that need not be here: a name such as h100 or 4090, or a size such as 24GB")
      ->type_name("CARD")
      ->excludes("--device");
  plan->add_flag("--generate", arguments.plans_generating,
                 "Show the memory for generating one text of model.context tokens, and not for training")
      ->excludes("--ranks");
  plan->add_flag("--json", arguments.json, "Print JSON in place of tables");

  CLI::App* bench = add_command(app, arguments, "bench", "Time training steps, with no run folder", run_bench);
  add_config(*bench, arguments);
  add_launch_options(*bench, arguments);
  bench->add_option("--steps", arguments.steps, "How many steps to time")
      ->check(from_one_to(10'000'000))
      ->capture_default_str();
  add_profile(*bench, arguments);
  bench->add_flag("--data-only", arguments.data_only, "Time reading the batches, with no model")->excludes("--profile");

  CLI::App* eval = add_command(app, arguments, "eval", "Evaluate a saved model", run_eval);
  add_model(*eval, arguments);
  eval->add_flag("--watch", arguments.watch,
                 "Evaluate each new checkpoint of a run, until the run is complete or fails");
  eval->add_flag("--bleu", arguments.bleu, "Also translate the evaluation pairs, and report BLEU");
  eval->add_option("--config", arguments.config, "Evaluate on this config's data")
      ->excludes(eval->add_option("PATH", arguments.files, "Evaluate on all of these files or folders"));
  add_launch_options(*eval, arguments);

  CLI::App* predict = add_command(app, arguments, "predict", "Print each image's likeliest classes", run_predict);
  add_model_and_files(*predict, arguments, "Images: JPEG, PNG or WebP");
  predict->add_option("--top", arguments.top, "How many classes")
      ->check(from_one_to(1'000'000'000))
      ->capture_default_str();

  CLI::App* embed =
      add_command(app, arguments, "embed", "Write a layer's output for each image or line of text", run_embed);
  add_model_and_files(*embed, arguments, "Images, or files of text");
  embed->add_option("--layer", arguments.layer, "Such as pool or final_norm, or head for the logits")
      ->type_name("NAME")
      ->required();
  embed->add_option("--output", arguments.output_file, "The safetensors file to write")->type_name("FILE")->required();
  embed->add_option("--pool", arguments.pool, "Over a line's tokens; mean by default, and none gives a row for each")
      ->transform(one_of({"mean", "last", "none"}));
  add_tokenizer(*embed, arguments);

  add_generate(app, arguments);
  add_tokenize(app, arguments);

  CLI::App* exporter =
      add_plain_command(app, arguments, "export", "Write a folder that transformers loads", run_export);
  add_model(*exporter, arguments);
  exporter->add_option("DIR", arguments.export_folder, "A new or empty folder")->required();
  exporter
      ->add_option("--precision", arguments.precision,
                   "Of the weights; by default that of the folder that they came from, or f32")
      ->transform(one_of({"f32", "bf16", "f16"}));
  exporter
      ->add_option("--shard-size", arguments.shard_bytes, "Split the weights into files of this size; 5GB by default")
      ->transform(CLI::AsSizeValue(/*kb_is_1000=*/true).description(""))
      ->type_name("SIZE");
  add_tokenizer(*exporter, arguments);
  add_settings(*exporter, arguments);

  add_model(*add_plain_command(app, arguments, "inspect", "Verify a checkpoint and list what it holds", run_inspect),
            arguments);

  CLI::App* report = add_plain_command(app, arguments, "report", "Draw runs' curves on one HTML page", run_report);
  report->add_option("RUN", arguments.files, "Run folders")->required();
  report->add_option("--output", arguments.output_file, "The page to write")->type_name("FILE")->required();

  add_config_commands(app, arguments);

  CLI::App* doctor = add_command(app, arguments, "doctor", "Report versions and devices, and test them", run_doctor);
  add_launch_options(*doctor, arguments);
  doctor->add_option("--cases", arguments.cases, "Test only the cases whose names start like this")
      ->type_name("PREFIX");
  doctor->add_flag("--list", arguments.list, "Test nothing, and print the cards and the cases' names as JSON");

  try {
    app.parse(argc, argv);
  } catch (const CLI::Success& request) {
    std::ostringstream text;
    app.exit(request, text);
    return {.help = text.str()};
  } catch (const CLI::ParseError& error) {
    const auto chosen = app.get_subcommands();
    refuse("{}; see `lockstep {}--help`", error.what(), chosen.empty() ? "" : chosen.front()->get_name() + " ");
  }
  if (arguments.command == nullptr) {
    refuse("a command is required, such as train, eval or generate; see `lockstep --help`");
  }
  return arguments;
}

}  // namespace lockstep::cli
