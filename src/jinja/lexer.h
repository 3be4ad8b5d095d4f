#pragma once

#include <string>
#include <string_view>

#include "lockstep/core/integer.h"

namespace lockstep::jinja {

struct Token {
  enum class Type : std::uint8_t { kText, kName, kString, kInteger, kFloat, kSymbol, kEnd };

  Type type = Type::kEnd;
  std::string text;  ///< A string has its escapes decoded. The four ends of tags are symbols, without - or +.
  int line = 1;
  int64_t integer = 0;
  double real = 0;
};

/// Cuts a template into tokens, with Jinja's trim_blocks and lstrip_blocks. Comments give no token.
class Lexer {
 public:
  /// The lexer keeps `line` at the place that it reads, for messages.
  Lexer(std::string_view source, int& line);
  Lexer(const Lexer&) = delete;
  Lexer& operator=(const Lexer&) = delete;

  Token next();

 private:
  std::string_view take(std::size_t bytes);
  void take_space();
  std::string_view take_text(std::size_t bytes);
  bool take_tag_end(std::string_view end);
  std::string_view take_raw_block();
  void take_comment();
  Token next_in_tag();
  Token take_number();
  std::string take_string();
  std::string take_escape();

  std::string source_;
  std::string_view rest_;
  int& line_;
  int lines_read_ = 1;
  std::string_view tag_end_;  ///< Empty between tags.
  int open_brackets_ = 0;     ///< Within brackets, "}}" closes two dictionaries and not the tag.
};

}  // namespace lockstep::jinja
