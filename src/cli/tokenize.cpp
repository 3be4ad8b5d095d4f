#include <deque>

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

/// Makes the folders that lead to it. A folder stands for `usual_name` within it.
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

Record write_tokens(const Arguments& arguments, const Corpus& corpus, int threads) {
  const std::shared_ptr<const Tokenizer> tokenizer = open_tokenizer(arguments.tokenizer.value());
  if (!tokenizer) refuse("--tokenizer {} holds no tokenizer; check the path", *arguments.tokenizer);
  const Path target = prepare_output(arguments.output_file, "tokens.bin");
  if (is_present(target) && !(std::filesystem::is_regular_file(target) && TokenFile::has_header(File::open(target)))) {
    refuse("--output {} exists, and only a token file is overwritten; name another", target.string());
  }
  // Fewer new shards would mix with the old ones.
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
  if (written.size() > 1) std::filesystem::remove(target);  // That of an earlier run.
  return {{"files", Record::list(files)},
          {"documents", size.documents},
          {"bytes", size.bytes},
          {"tokens", size.tokens},
          {"vocabulary", tokenizer->vocabulary()}};
}

Record write_vocabulary(const Arguments& arguments, const Corpus& corpus, int threads) {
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

}  // namespace

ExitStatus run_tokenize(const Arguments& arguments, const Cluster& cluster) {
  cluster.on_root([&] {
    const Corpus corpus{list_files({arguments.files.begin(), arguments.files.end()}), arguments.field.value_or("text"),
                        arguments.field.has_value()};
    const int threads = arguments.threads.value_or(share_of_cores(usable_cores(), {usable_cores()}));
    Record result = (arguments.vocabulary ? write_vocabulary : write_tokens)(arguments, corpus, threads);
    print_result(result.add("wall_time", arguments.since_launch.seconds()).json());
  });
  return ExitStatus::kDone;
}

}  // namespace lockstep::cli
