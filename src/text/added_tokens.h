#pragma once

#include <bitset>
#include <map>
#include <string>
#include <string_view>

#include "lockstep/text/tokenizer.h"
#include "text/byte_alphabet.h"

namespace lockstep::text {

struct AddedToken {
  Token token;
  bool takes_space_before = false;
  bool takes_space_after = false;
};

/// Tokens that are looked for in the raw text, before it is split into words.
class AddedTokens {
 public:
  static constexpr std::size_t kMaxBytes = 256;

  /// `content` has from 1 to kMaxBytes bytes.
  void add(const std::string& content, const AddedToken& token);

  /// Appends the tokens found, taking the leftmost and then the longest, and calls `encode` for the text between them.
  void split(std::string_view text, std::vector<Token>& tokens,
             const std::function<void(std::string_view)>& encode) const;

  /// Whether an added token starts at, ends at or spans `place`. This is certain only if kMaxBytes of text follow.
  bool touches(std::string_view text, std::size_t place) const;

 private:
  using ByContent = std::map<std::string, AddedToken, std::less<>>;

  /// The longest added token that is a prefix of `text`, or null. `text` must not be empty.
  const ByContent::value_type* longest_at(std::string_view text) const;

  ByContent by_content_;
  std::bitset<kByteValues> first_bytes_;
};

}  // namespace lockstep::text
