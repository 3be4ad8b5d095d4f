#include "text/added_tokens.h"

#include <algorithm>

#include "text/utf8.h"

namespace lockstep::text {

void AddedTokens::add(const std::string& content, const AddedToken& token) {
  by_content_.insert_or_assign(content, token);
  first_bytes_.set(static_cast<unsigned char>(content.front()));
}

const AddedTokens::ByContent::value_type* AddedTokens::longest_at(std::string_view text) const {
  if (!first_bytes_[static_cast<unsigned char>(text.front())]) return nullptr;
  // Find the last token that sorts no later than the text. If it is not a prefix of the text, any token that is must be
  // a prefix of their common prefix, so search again with that.
  while (true) {
    auto entry = by_content_.upper_bound(text);
    if (entry == by_content_.begin()) return nullptr;
    const std::string& content = (--entry)->first;
    if (text.starts_with(content)) return &*entry;
    text = {text.begin(), std::ranges::mismatch(text, content).in1};
  }
}

void AddedTokens::split(std::string_view text, std::vector<Token>& tokens,
                        const std::function<void(std::string_view)>& encode) const {
  std::size_t done = 0;
  for (std::size_t at = 0; !by_content_.empty() && at < text.size();) {
    const auto* found = longest_at(text.substr(at));
    if (found == nullptr) {
      ++at;
      continue;
    }
    const auto& [content, added] = *found;
    std::string_view before = text.substr(done, std::max(at, done) - done);
    if (added.takes_space_before) before = without_trailing_space(before);
    if (!before.empty()) encode(before);
    tokens.push_back(added.token);
    // As in the tokenizers library, the search continues inside the spaces that an rstrip token consumes.
    at += content.size();
    done = added.takes_space_after ? text.size() - without_leading_space(text.substr(std::max(at, done))).size() : at;
  }
  if (done < text.size()) encode(text.substr(done));
}

bool AddedTokens::touches(std::string_view text, std::size_t place) const {
  for (std::size_t at = place - std::min(place, kMaxBytes); at <= place && at < text.size(); ++at) {
    const auto* found = longest_at(text.substr(at));
    if (found != nullptr && at + found->first.size() >= place) return true;
  }
  return false;
}

}  // namespace lockstep::text
