#pragma once

#include <functional>
#include <memory>
#include <string>
#include <string_view>

struct pcre2_real_code_8;

namespace lockstep::text {

/// A regular expression, written for Oniguruma as in a tokenizer.json, and run by PCRE2. Any thread may use it.
class Pattern {
 public:
  using UsePart = std::function<void(std::string_view)>;

  /// Refuses syntax to which the two libraries give different meanings.
  explicit Pattern(std::string_view expression);

  /// Calls `use` for each match, which may be empty and never holds invalid UTF-8. Refuses a match that takes too long.
  void for_each_match(std::string_view text, const UsePart& use) const;
  /// Calls `use` for the matches and the text between them, in order. No part is empty.
  void split(std::string_view text, const UsePart& use) const;

 private:
  void match_characters(std::string_view text, const UsePart& use) const;

  std::shared_ptr<pcre2_real_code_8> code_;
};

}  // namespace lockstep::text
