#include <deque>

#include "cli/commands/declare.h"
#include "cli/setup.h"
#include "cli/text_input.h"
#include "lockstep/cluster/cluster.h"
#include "lockstep/cluster/resources.h"
#include "lockstep/core/log.h"
#include "lockstep/report/record.h"
#include "lockstep/text/corpus.h"
#include "lockstep/text/token_shards.h"

namespace lockstep::cli {
namespace {

struct TokenizeArguments {
  std::vector<std::string> files;
  std::string output_file;
  std::optional<std::string> tokenizer;
  std::optional<int64_t> vocabulary;
  std::optional<std::string> field;
  int64_t shard_tokens = 1'000'000'000;
  std::optional<int> threads;
};

/// Returns the output path, and creates its parent folders. If `output` is a folder, the file is `usual_name` in it.
Path prepare_output(const std::string& output, const char* usual_name) {
  std::error_code shown_when_written;
  Path target = std::filesystem::absolute(output);
  if (!target.has_filename() || std::filesystem::is_directory(target, shown_when_written)) target /= usual_name;
  std::filesystem::create_directories(target.parent_path(), shown_when_written);
  return target;
}

Path shard_name(const Path& target, std::size_t number) {
  return target.parent_path() / fmt::format("{}-{:05}{}", target.stem().string(), number, target.extension().string());
}

Record write_tokens(const TokenizeArguments& arguments, const Corpus& corpus, int threads) {
  const std::shared_ptr<const Tokenizer> tokenizer = open_tokenizer(arguments.tokenizer.value());
  if (!tokenizer) refuse("--tokenizer {} holds no tokenizer; check the path", *arguments.tokenizer);
  const Path target = prepare_output(arguments.output_file, "tokens.bin");
  if (is_present(target) && !(std::filesystem::is_regular_file(target) && TokenFile::has_header(File::open(target)))) {
    refuse("--output {} exists, and only a token file is overwritten; name another", target.string());
  }
  // If there are fewer new shards than old ones, the leftover old ones would mix with them.
  if (is_present(shard_name(target, 0))) {
    refuse("{} exists; remove the old shards, or name another --output", shard_name(target, 0).string());
  }

  remove_temporaries(target.parent_path(), target.filename().string() + "-");
  std::deque<Temporary> written;
  TokenShards shards(
      stamp_of(*tokenizer, tokenizer->vocabulary()), arguments.shard_tokens,
      [&] { return File::create(written.emplace_back(target).path()); }, [](File shard) { shard.finish(); });
  const CorpusSize size = tokenize_corpus(corpus, *tokenizer, threads, std::bind_front(&TokenShards::append, &shards));
  shards.close();
  if (written.empty()) refuse("{} holds no text; check the path", arguments.files.front());

  std::vector<std::string> files;
  for (const Temporary& shard : written) {
    files.push_back(written.size() == 1 ? target : shard_name(target, files.size()));
    commit_rename(shard.path(), files.back());
  }
  if (written.size() > 1) std::filesystem::remove(target);  // Remove an earlier run's unsharded file.
  return {{"files", Record::list(files)},
          {"documents", size.documents},
          {"bytes", size.bytes},
          {"tokens", size.tokens},
          {"vocabulary", tokenizer->vocabulary()}};
}

Record write_vocabulary(const TokenizeArguments& arguments, const Corpus& corpus, int threads) {
  const Path target = prepare_output(arguments.output_file, kPiecesFile);
  require_replaceable(target, ".model");
  const int64_t vocabulary = arguments.vocabulary.value();
  // The file is opened first, so that a wrong path does not waste the training.
  replace_file(target, [&](File& file) {
    log::info("training a vocabulary of {} pieces", vocabulary);
    file.write(train_vocabulary(lines_of(corpus), vocabulary, /*at_most=*/false, threads));
  });
  return {{"files", Record::list(std::vector{target.string()})}, {"vocabulary", vocabulary}};
}

class TokenizeCommand final : public Command {
 public:
  explicit TokenizeCommand(CLI::App& command) {
    command.add_option("FILE", arguments_.files, "Text or JSON records, compressed or not, or folders of them")
        ->required();
    command.add_option("--output", arguments_.output_file, "The file to write")->type_name("PATH")->required();
    CLI::App* work = command.add_option_group("Work")->require_option(1);
    add_tokenizer(*work, arguments_.tokenizer);
    work->add_option("--train-vocabulary", arguments_.vocabulary, "Train a SentencePiece model of this many pieces")
        ->type_name("N")
        ->check(from_one_to(10'000'000));
    add_text(command, "--field", arguments_.field, "Read every file as JSON records, with the text under this key");
    command.add_option("--shard-tokens", arguments_.shard_tokens, "The most tokens in a file")
        ->check(from_one_to(std::numeric_limits<std::int32_t>::max()))
        ->capture_default_str();
    command.add_option("--threads", arguments_.threads, "By default all cores")->check(from_one_to(1024));
  }

  ExitStatus run(const Invocation& invocation) const override {
    const Cluster& cluster = invocation.cluster;
    cluster.on_root([&] {
      const Corpus corpus{list_files({arguments_.files.begin(), arguments_.files.end()}),
                          arguments_.field.value_or("text"), arguments_.field.has_value()};
      const int threads = arguments_.threads.value_or(share_of_cores(usable_cores(), {usable_cores()}));
      Record result = (arguments_.vocabulary ? write_vocabulary : write_tokens)(arguments_, corpus, threads);
      print_result(result.add("wall_time", invocation.since_launch.seconds()).json());
    });
    return ExitStatus::kDone;
  }

 private:
  TokenizeArguments arguments_;
};

}  // namespace

CommandType tokenize_command() {
  return {.name = "tokenize",
          .description = "Turn text into token files, or train a vocabulary",
          .declare = CommandType::make<TokenizeCommand>};
}

}  // namespace lockstep::cli
