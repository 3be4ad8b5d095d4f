#include <piece_model.pb.h>
#include <sentencepiece_trainer.h>

#include <algorithm>
#include <limits>
#include <random>

#include "lockstep/core/activity.h"
#include "lockstep/core/error.h"
#include "lockstep/core/units.h"
#include "lockstep/text/tokenizer.h"
#include "text/utf8.h"

namespace lockstep {
namespace {

constexpr std::size_t kSampleBytes = 32 * kMebibyte;
constexpr std::size_t kMaxSentenceBytes = 4096;
/// The pieces that every model has: <unk>, <s>, </s> and the 256 bytes.
constexpr int64_t kFixedPieces = 3 + 256;
constexpr int64_t kMaxTrainedPieces = 1'000'000;

/// A uniform sample of bounded size: each sentence gets a random key (its lot), and those with the lowest are kept.
class SentenceSample final : public sentencepiece::SentenceIterator {
 public:
  /// Line breaks are left out, so that no piece contains one and text can be cut at any line break.
  void add(std::string_view text) {
    while (!text.empty()) {
      std::size_t end = 0;
      while (end < text.size() && text[end] != '\n' && end < kMaxSentenceBytes)
        end += std::max<std::size_t>(1, text::character_bytes(text.substr(end)));
      if (end > 0) add_sentence(text.substr(0, end));
      text.remove_prefix(std::max<std::size_t>(1, end));
    }
  }

  bool done() const override { return by_lot_.empty(); }
  const std::string& value() const override { return by_lot_.begin()->second; }
  sentencepiece::util::Status status() const override { return {}; }
  void Next() override {
    activity::pulse();
    by_lot_.erase(by_lot_.begin());
  }

 private:
  static std::size_t cost_of(std::string_view sentence) { return sentence.size() + sizeof(std::string); }

  void add_sentence(std::string_view sentence) {
    const std::uint64_t lot = lots_();
    if (lot >= lowest_dropped_) return;
    by_lot_.emplace(lot, sentence);
    bytes_ += cost_of(sentence);
    while (bytes_ > kSampleBytes) {
      const auto highest = by_lot_.extract(std::prev(by_lot_.end()));
      bytes_ -= cost_of(highest.mapped());
      lowest_dropped_ = highest.key();
    }
  }

  std::mt19937_64 lots_;
  std::multimap<std::uint64_t, std::string> by_lot_;
  std::uint64_t lowest_dropped_ = std::numeric_limits<std::uint64_t>::max();
  std::size_t bytes_ = 0;
};

/// BPE is chosen because it trains the same on any number of threads, and converts exactly to a tokenizer.json.
std::unordered_map<std::string, std::string> trainer_options(int64_t vocabulary, int threads) {
  return {{"model_type", "bpe"},
          {"vocab_size", std::to_string(std::max(vocabulary, kFixedPieces))},
          {"hard_vocab_limit", "false"},
          {"normalization_rule_name", "identity"},
          {"add_dummy_prefix", "false"},
          {"remove_extra_whitespaces", "false"},
          {"allow_whitespace_only_pieces", "true"},
          {"byte_fallback", "true"},
          {"max_sentence_length", std::to_string(2 * kMaxSentenceBytes)},
          {"num_threads", std::to_string(std::clamp(threads, 1, 128))},
          {"minloglevel", "2"}};
}

/// SentencePiece reports the minimum vocabulary size only in its message, as "... required_chars. 300 vs 345. ...".
[[noreturn]] void refuse_training(const std::string& message, int64_t vocabulary) {
  const std::string_view between = " vs ";
  const std::size_t at = message.find(between, message.find("smaller than required_chars"));
  if (at == std::string::npos)
    refuse("SentencePiece cannot train on this corpus ({:.300}); give it more text", message);
  refuse("a vocabulary of {} is too small for the characters of this corpus; ask for at least {}", vocabulary,
         std::stoll(message.substr(at + between.size())));
}

}  // namespace

std::string train_vocabulary(const std::function<bool(std::string&)>& next_line, int64_t vocabulary, bool at_most,
                             int threads) {
  if (vocabulary > kMaxTrainedPieces)
    refuse("a vocabulary of {} is too large; ask for at most {}", vocabulary, kMaxTrainedPieces);
  SentenceSample sample;
  for (std::string line; next_line(line); activity::pulse()) sample.add(line);
  if (sample.done()) refuse("the corpus has no text to train a vocabulary on; give it some");

  std::string content;
  const auto status =
      sentencepiece::SentencePieceTrainer::Train(trainer_options(vocabulary, threads), &sample, &content);
  if (!status.ok()) refuse_training(status.message(), vocabulary);
  messages::PieceModel model;
  if (!model.ParseFromString(content)) fail("SentencePiece wrote a model that cannot be read");
  if (model.pieces_size() < vocabulary && !at_most) {
    refuse("a vocabulary of {} is too large for this corpus; ask for at most {}, or give it more text", vocabulary,
           model.pieces_size());
  }
  model.mutable_trainer()->clear_num_threads();  // Keeps the file independent of the thread count.
  return model.SerializeAsString();
}

}  // namespace lockstep
