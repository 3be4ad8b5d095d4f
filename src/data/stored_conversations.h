#pragma once

#include <array>

#include "data/token_stream.h"

namespace lockstep {

/// Where a sample lies in the stream. Each of its conversations is its tokens, and then a 0 or 1 for each of them.
struct ConversationPlace {
  /// The last token is predicted, but not read.
  int64_t length() const { return std::max(tokens[0], tokens[1]) - 1; }

  int64_t first = 0;
  std::array<std::int32_t, 2> tokens{};  ///< The second is 0, unless the sample is a preference.
  std::int32_t trained = 0;
};

class StoredConversations final : public Dataset {
 public:
  StoredConversations(std::shared_ptr<const TokenStream> stream, std::vector<ConversationPlace> places)
      : stream_(std::move(stream)), places_(std::move(places)) {}

  int64_t size() const override { return std::ssize(places_); }
  int64_t length(int64_t index) const override { return places_[index].length(); }

  void read(int64_t index, const Sample& sample) const override {
    const auto& [first, tokens, trained] = places_[index];
    read_one(first, tokens[0], sample, field::kTokens, field::kLabels);
    if (tokens[1] == 0) return;
    read_one(first + 2 * int64_t{tokens[0]}, tokens[1], sample, field::kRejectedTokens, field::kRejectedLabels);
    sample.get<std::int32_t>(field::kPreferred).front() = 1;
  }

 private:
  void read_one(int64_t first, int64_t count, const Sample& sample, const char* inputs, const char* labels) const {
    std::vector<Token> stored(2 * count);
    stream_->read(first, stored);
    sample.put_tokens(inputs, std::span(stored).first(count - 1));
    for (int64_t at = 0; at < count; ++at) stored[at] = stored[count + at] == 1 ? stored[at] : kNoLabel;
    sample.put_tokens(labels, std::span(stored).subspan(1, count - 1));
  }

  std::shared_ptr<const TokenStream> stream_;
  std::vector<ConversationPlace> places_;
};

}  // namespace lockstep
