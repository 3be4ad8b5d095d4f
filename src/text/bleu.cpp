#include "lockstep/text/bleu.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <sstream>
#include <vector>

namespace lockstep {
namespace {

std::string replace_all(const std::string& text, std::string_view from, std::string_view to) {
  std::string result;
  std::size_t done = 0;
  for (std::size_t at = text.find(from); at != std::string::npos; at = text.find(from, done)) {
    result.append(text, done, at - done).append(to);
    done = at + from.size();
  }
  return result.append(text, done);
}

/// Puts spaces around byte `which`, 0 or 1, of each pair that matches. As in a regular expression, pairs do not
/// overlap.
std::string set_apart(const std::string& text, int which, bool (*matches)(char, char)) {
  std::string result;
  for (std::size_t at = 0; at < text.size(); ++at) {
    if (at + 1 == text.size() || !matches(text[at], text[at + 1])) {
      result += text[at];
      continue;
    }
    result +=
        which == 0 ? std::string{' ', text[at], ' ', text[at + 1]} : std::string{text[at], ' ', text[at + 1], ' '};
    ++at;
  }
  return result;
}

bool is_decimal(char byte) { return byte >= '0' && byte <= '9'; }
bool is_point(char byte) { return byte == '.' || byte == ','; }

std::vector<std::string> bleu_words(std::string text) {
  using Change = std::pair<std::string_view, std::string_view>;
  for (const auto& [from, to] :
       {Change{"<skipped>", ""}, {"-\n", ""}, {"&quot;", "\""}, {"&amp;", "&"}, {"&lt;", "<"}, {"&gt;", ">"}}) {
    text = replace_all(text, from, to);
  }
  for (const char sign : std::string_view("!\"#$%&()*+/:;<=>?@[\\]^_`{|}~")) {
    text = replace_all(text, {&sign, 1}, std::string{' ', sign, ' '});
  }
  // Split off periods and commas unless they are between digits, and hyphens only after a digit.
  text = set_apart(" " + text + " ", 1, [](char first, char second) { return !is_decimal(first) && is_point(second); });
  text = set_apart(text, 0, [](char first, char second) { return is_point(first) && !is_decimal(second); });
  text = set_apart(text, 1, [](char first, char second) { return is_decimal(first) && second == '-'; });
  // The other characters that Python's str.split() treats as white space.
  for (const std::string_view space : {"\x1C",   "\x1D",   "\x1E",   "\x1F",   "\u0085", "\u00A0", "\u1680", "\u2000",
                                       "\u2001", "\u2002", "\u2003", "\u2004", "\u2005", "\u2006", "\u2007", "\u2008",
                                       "\u2009", "\u200A", "\u2028", "\u2029", "\u202F", "\u205F", "\u3000"}) {
    text = replace_all(text, space, " ");
  }
  std::istringstream stream(text);
  std::vector<std::string> words;
  for (std::string word; stream >> word;) words.push_back(word);
  return words;
}

}  // namespace

void Bleu::add(const std::string& translation, const std::string& reference) {
  const std::vector<std::string> ours = bleu_words(translation);
  const std::vector<std::string> theirs = bleu_words(reference);
  counts_.back() += std::ssize(theirs);
  for (int length = 1; length <= kLongest; ++length) {
    std::map<std::vector<std::string>, int> unused;
    for (auto first = theirs.begin(); theirs.end() - first >= length; ++first) ++unused[{first, first + length}];
    for (auto first = ours.begin(); ours.end() - first >= length; ++first) {
      counts_.at(length - 1) += unused[{first, first + length}]-- > 0 ? 1 : 0;
      ++counts_.at(kLongest + length - 1);
    }
  }
}

double Bleu::score() const {
  if (counts_.front() == 0 || counts_[2 * kLongest - 1] == 0) return 0;
  double log_precisions = 0;
  double for_no_match = 1;
  for (int index = 0; index < kLongest; ++index) {
    const double matches = counts_.at(index) > 0 ? static_cast<double>(counts_.at(index)) : (for_no_match /= 2);
    log_precisions += std::log(matches / static_cast<double>(counts_.at(kLongest + index)));
  }
  const double brevity =
      std::min(0.0, 1 - static_cast<double>(counts_.back()) / static_cast<double>(counts_[kLongest]));
  return 100 * std::exp(brevity + log_precisions / kLongest);
}

}  // namespace lockstep
