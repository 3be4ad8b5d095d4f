#include "text/bpe_model.h"

#include <limits>
#include <queue>

#include "text/utf8.h"

namespace lockstep::text {
namespace {

std::uint64_t packed(std::uint32_t high, std::uint32_t low) { return std::uint64_t{high} << 32U | low; }

void refuse_other_models(const Json& model, bool byte_level) {
  // Old tokenizer.json files give no model type.
  if (model.contains("type") && type_of(model) != "BPE") refuse_feature("the model " + type_of(model));
  if (!model.contains("merges")) refuse_feature("a model without merges");
  if (const Json& dropout = member(model, "dropout"); !dropout.is_null() && dropout != 0) refuse_feature("dropout");
  if (flag(model, "byte_fallback") == byte_level)
    refuse_feature(byte_level ? "byte_fallback with ByteLevel"
                              : "BPE without byte_fallback or the pre-tokenizer ByteLevel");
  if (!byte_level && flag(model, "ignore_merges")) refuse_feature("ignore_merges without ByteLevel");
  for (const char* key : {"continuing_subword_prefix", "end_of_word_suffix"}) {
    if (const Json& affix = member(model, key); !affix.is_null() && !affix.get<std::string>().empty())
      refuse_feature(key);
  }
}

/// A merge is written as "a b" or as ["a", "b"].
std::pair<std::string, std::string> parts_of_merge(const Json& merge) {
  if (merge.is_array() && merge.size() == 2) return {merge[0].get<std::string>(), merge[1].get<std::string>()};
  const std::string both = merge.is_string() ? merge.get<std::string>() : "";
  if (std::ranges::count(both, ' ') != 1)
    refuse("the merge {:.100} is not two tokens; get the file anew", merge.dump());
  return {both.substr(0, both.find(' ')), both.substr(both.find(' ') + 1)};
}

}  // namespace

BpeModel::BpeModel(const Json& model, bool byte_level) : byte_level_(byte_level) {
  refuse_other_models(model, byte_level);
  read_vocabulary(model.at("vocab"));
  read_merges(elements(model, "merges"));
  if (const Json& unknown = member(model, "unk_token"); !unknown.is_null()) {
    unknown_ = token_spelled(unknown.get<std::string>());
    fuse_unknown_ = flag(model, "fuse_unk");
  }
  if (!flag(model, "ignore_merges")) return;
  for (const auto& [spelling, token] : by_spelling_) {
    if (const std::optional<std::string> bytes = bytes_spelled_by(spelling)) whole_words_[*bytes] = token;
  }
}

void BpeModel::read_vocabulary(const Json& vocabulary) {
  if (!vocabulary.is_object() || vocabulary.empty()) refuse("its vocab must be an object of tokens and their ids");
  // Ids may leave gaps, but not so wide that a small file could ask for a vast table.
  std::vector<bool> taken(2 * vocabulary.size() + 1024);
  by_spelling_.reserve(vocabulary.size());
  for (const auto& [spelling, id] : vocabulary.get_ref<const Json::object_t&>()) {
    if (!id.is_number_unsigned() || id.get<std::uint64_t>() >= taken.size() || taken[id.get<Token>()]) {
      refuse("the token \"{:.100}\" must have an id of its own below {}, got {:.30}; get the file anew", spelling,
             taken.size(), id.dump());
    }
    taken[id.get<Token>()] = true;
    by_spelling_[spelling] = id.get<Token>();
  }
  for (int byte = 0; byte < kByteValues; ++byte) {
    by_byte_[byte] =
        byte_level_ ? find(spelling_of(byte)).value_or(kNone) : token_spelled(fmt::format("<0x{:02X}>", byte));
  }
}

std::optional<Token> BpeModel::find(const std::string& spelling) const {
  const auto found = by_spelling_.find(spelling);
  return found != by_spelling_.end() ? std::optional(found->second) : std::nullopt;
}

std::optional<char> BpeModel::fallback_byte(Token token) const {
  const auto* found = std::ranges::find(by_byte_, token);
  return found != by_byte_.end() ? std::optional(static_cast<char>(found - by_byte_.begin())) : std::nullopt;
}

void BpeModel::read_merges(const Json::array_t& merges) {
  merges_.reserve(merges.size());
  for (std::uint32_t rank = 0; rank < merges.size(); ++rank) {
    const auto [left, right] = parts_of_merge(merges[rank]);
    const Token first = token_spelled(left);
    const Token second = token_spelled(right);
    merges_[packed(first, second)] = {rank, token_spelled(left + right)};
  }
}

Token BpeModel::token_spelled(const std::string& spelling) const {
  const auto found = by_spelling_.find(spelling);
  if (found == by_spelling_.end())
    refuse("its model uses the token \"{:.100}\", which is not in its vocab; get the file anew", spelling);
  return found->second;
}

const BpeModel::Merge* BpeModel::merge_of(Token left, Token right) const {
  const auto found = merges_.find(packed(left, right));
  return found == merges_.end() ? nullptr : &found->second;
}

/// As in the tokenizers library, a byte that has no token is dropped, unless the model has an unk_token.
std::vector<Token> BpeModel::tokens_of_bytes(std::string_view word) const {
  std::vector<Token> tokens;
  tokens.reserve(word.size());
  bool after_unknown = false;
  for (const unsigned char byte : word) {
    const bool known = by_byte_[byte] != kNone;
    if (known) tokens.push_back(by_byte_[byte]);
    if (!known && unknown_ != kNone && !(fuse_unknown_ && after_unknown)) tokens.push_back(unknown_);
    after_unknown = !known;
  }
  return tokens;
}

std::vector<Token> BpeModel::tokens_of_characters(std::string_view word) const {
  std::vector<Token> tokens;
  while (!word.empty()) {
    const std::string character(word.substr(0, std::max<std::size_t>(1, character_bytes(word))));
    if (const std::optional<Token> token = find(character)) {
      tokens.push_back(*token);
    } else {
      for (const unsigned char byte : character) tokens.push_back(by_byte_[byte]);
    }
    word.remove_prefix(character.size());
  }
  return tokens;
}

/// Repeatedly merges the pair of the lowest rank, leftmost first, until no pair can merge. A merged token replaces its
/// left part, and a linked list skips the emptied positions.
std::vector<Token> BpeModel::merged(std::string_view word) const {
  if (!whole_words_.empty()) {
    if (const auto whole = whole_words_.find(std::string(word)); whole != whole_words_.end()) return {whole->second};
  }
  if (word.size() >= std::numeric_limits<std::int32_t>::max()) refuse("a word has 2 GiB or more; add spaces to it");
  std::vector<Token> tokens = byte_level_ ? tokens_of_bytes(word) : tokens_of_characters(word);
  const auto count = static_cast<std::int32_t>(tokens.size());
  struct Links {
    std::int32_t previous;
    std::int32_t next;
  };
  std::vector<Links> links(count);
  for (std::int32_t place = 0; place < count; ++place) links[place] = {place - 1, place + 1};

  const auto merge_at = [&](std::int32_t place) {
    return place < 0 || links[place].next == count ? nullptr : merge_of(tokens[place], tokens[links[place].next]);
  };
  std::priority_queue<std::uint64_t, std::vector<std::uint64_t>, std::greater<>> ranks_and_places;
  const auto offer = [&](std::int32_t place) {
    if (const Merge* merge = merge_at(place)) ranks_and_places.push(packed(merge->rank, place));
  };
  for (std::int32_t place = 0; place < count; ++place) offer(place);

  while (!ranks_and_places.empty()) {
    const std::uint64_t offered = ranks_and_places.top();
    ranks_and_places.pop();
    const auto place = static_cast<std::int32_t>(offered);
    const Merge* merge = merge_at(place);
    if (merge == nullptr || packed(merge->rank, place) != offered) continue;  // The queue entry is stale.
    const std::int32_t right = links[place].next;
    tokens[place] = merge->result;
    tokens[right] = kNone;
    links[place].next = links[right].next;
    if (links[place].next < count) links[links[place].next].previous = place;
    offer(links[place].previous);
    offer(place);
  }
  std::erase(tokens, kNone);
  return tokens;
}

void BpeModel::encode(std::string_view word, std::vector<Token>& tokens) const {
  cache_.append(word, tokens, [&] { return merged(word); });
}

}  // namespace lockstep::text
