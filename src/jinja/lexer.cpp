#include "jinja/lexer.h"

#include <algorithm>
#include <charconv>

#include "jinja/characters.h"
#include "lockstep/core/error.h"

namespace lockstep::jinja {
namespace {

constexpr std::size_t kNowhere = std::string_view::npos;

bool is_ascii_digit(char byte) { return byte >= '0' && byte <= '9'; }

bool is_name_byte(char byte) {
  return is_ascii_digit(byte) || byte == '_' || (byte >= 'a' && byte <= 'z') || (byte >= 'A' && byte <= 'Z');
}

std::size_t find_tag(std::string_view text) {
  std::size_t at = text.find('{');
  while (at != kNowhere && text.substr(at + 1, 1).find_first_of("{%#") == kNowhere) at = text.find('{', at + 1);
  return std::min(at, text.size());
}

/// The length of "{% word " at the start of the text, if the tag ends right after it. Otherwise 0.
std::size_t lone_tag_start(std::string_view text, std::string_view word) {
  if (!text.starts_with("{%")) return 0;
  std::string_view rest = skip_space(text.substr(text.starts_with("{%-") || text.starts_with("{%+") ? 3 : 2));
  if (!rest.starts_with(word)) return 0;
  rest = skip_space(rest.substr(word.size()));
  return rest.starts_with("%}") || rest.starts_with("-%}") || rest.starts_with("+%}") ? text.size() - rest.size() : 0;
}

/// Where the digits that start at `at` end. Single underscores may stand between them.
std::size_t end_of_digits(std::string_view text, std::size_t at) {
  const auto digit_at = [&](std::size_t index) { return index < text.size() && is_ascii_digit(text[index]); };
  while (digit_at(at)) at += digit_at(at + 2) && text[at + 1] == '_' ? 2 : 1;
  return at;
}

}  // namespace

Lexer::Lexer(std::string_view source, int& line) : line_(line) {
  // Jinja turns every line end into "\n", and drops the last.
  while (!source.empty()) {
    if (source.starts_with("\r\n")) source.remove_prefix(1);
    const Character character = take_first(source);
    if (character.code < 0) refuse("the template is not valid UTF-8");
    source_ += character.code == '\r' ? "\n" : character.bytes;
    if (source_.back() == '\n') ++line_;
  }
  if (source_.ends_with('\n')) source_.pop_back();
  rest_ = source_;
}

std::string_view Lexer::take(std::size_t bytes) {
  const std::string_view taken = rest_.substr(0, bytes);
  rest_.remove_prefix(taken.size());
  lines_read_ += static_cast<int>(std::ranges::count(taken, '\n'));
  line_ = lines_read_;
  return taken;
}

void Lexer::take_space() { take(rest_.size() - skip_space(rest_).size()); }

/// Takes the text before a tag, and returns it without the whitespace that the tag removes.
std::string_view Lexer::take_text(std::size_t bytes) {
  const std::size_t start = source_.size() - rest_.size();
  const std::string_view text = take(bytes);
  if (rest_.empty() || rest_.substr(2).starts_with('+')) return text;
  if (rest_.substr(2).starts_with('-')) return drop_trailing_space(text);
  const std::size_t last_line = text.rfind('\n') + 1;
  const bool starts_line = last_line > 0 || start == 0 || source_[start - 1] == '\n';
  const bool indents_block = starts_line && !rest_.starts_with("{{") && skip_space(text.substr(last_line)).empty();
  return indents_block ? text.substr(0, last_line) : text;
}

/// Takes the end of a tag, if it comes next, with the whitespace that it removes.
bool Lexer::take_tag_end(std::string_view end) {
  const bool strips = rest_.starts_with('-');
  const bool keeps = rest_.starts_with('+') && end != "}}";
  const std::size_t sign = strips || keeps ? 1 : 0;
  if (!rest_.substr(sign).starts_with(end)) return false;
  take(sign + end.size());
  if (strips) take_space();
  if (sign == 0 && end != "}}" && rest_.starts_with('\n')) take(1);
  return true;
}

std::string_view Lexer::take_raw_block() {
  take(lone_tag_start(rest_, "raw"));
  if (rest_.starts_with("%}")) {
    take(2);  // Unlike other tags, this one keeps the newline after it.
  } else {
    take_tag_end("%}");
  }
  std::size_t end = rest_.find("{%");
  while (end != kNowhere && lone_tag_start(rest_.substr(end), "endraw") == 0) end = rest_.find("{%", end + 1);
  if (end == kNowhere) refuse(R"("raw" has no "endraw")");
  const std::string_view text = take_text(end);
  take(lone_tag_start(rest_, "endraw"));
  take_tag_end("%}");
  return text;
}

void Lexer::take_comment() {
  const std::size_t end = rest_.find("#}");
  if (end == kNowhere) refuse("a comment has no end");
  take(end > 0 && (rest_[end - 1] == '-' || rest_[end - 1] == '+') ? end - 1 : end);
  take_tag_end("#}");
}

Token Lexer::next() {
  if (!tag_end_.empty()) return next_in_tag();
  while (!rest_.empty()) {
    const int line = lines_read_;
    std::string_view text = take_text(find_tag(rest_));
    if (text.empty() && lone_tag_start(rest_, "raw") > 0) {
      text = take_raw_block();
    } else if (text.empty() && !rest_.empty()) {
      const std::string_view start = take(2);
      if (rest_.starts_with('-') || rest_.starts_with('+')) take(1);
      if (start != "{#") {
        tag_end_ = start == "{{" ? "}}" : "%}";
        return {Token::Type::kSymbol, std::string(start), lines_read_};
      }
      take_comment();
    }
    if (!text.empty()) return {Token::Type::kText, std::string(text), line};
  }
  return {.line = lines_read_};
}

Token Lexer::next_in_tag() {
  take_space();
  const int line = lines_read_;
  if (rest_.empty()) return {.line = line};
  if (open_brackets_ == 0 && take_tag_end(tag_end_))
    return {Token::Type::kSymbol, std::string(std::exchange(tag_end_, "")), line};
  const char first = rest_[0];
  if (is_ascii_digit(first)) return take_number();
  if (first == '\'' || first == '"') return {Token::Type::kString, take_string(), line};
  if (is_name_byte(first))
    return {Token::Type::kName, std::string(take(std::ranges::find_if_not(rest_, is_name_byte) - rest_.begin())), line};
  for (const std::string_view symbol : {"//", "**", "==", "!=", "<=", ">="}) {
    if (rest_.starts_with(symbol)) return {Token::Type::kSymbol, std::string(take(2)), line};
  }
  if (std::string_view("+-*/%~<>=.,:|()[]{}").find(first) == kNowhere)
    refuse("the character \"{}\" cannot stand in a tag", take_first(rest_).bytes);
  if (first == '(' || first == '[' || first == '{') ++open_brackets_;
  if (first == ')' || first == ']' || first == '}') --open_brackets_;
  return {Token::Type::kSymbol, std::string(take(1)), line};
}

Token Lexer::take_number() {
  const std::size_t whole_end = end_of_digits(rest_, 0);
  std::size_t end = whole_end;
  const auto extend_after = [&](std::string_view mark) {
    const std::size_t digits = end + mark.size();
    if (rest_.substr(end).starts_with(mark) && end_of_digits(rest_, digits) > digits)
      end = end_of_digits(rest_, digits);
    return end >= digits;
  };
  // In `rows.0.1` the numbers are two indexes.
  if (source_[source_.size() - rest_.size() - 1] != '.') {
    extend_after(".");
    for (const std::string_view mark : {"e", "e+", "e-", "E", "E+", "E-"}) {
      if (extend_after(mark)) break;
    }
  }
  Token token{end == whole_end ? Token::Type::kInteger : Token::Type::kFloat, std::string(take(end)), lines_read_};
  std::erase(token.text, '_');
  const char* first = token.text.data();
  const char* last = first + token.text.size();
  const auto read =
      end == whole_end ? std::from_chars(first, last, token.integer) : std::from_chars(first, last, token.real);
  if (read.ec != std::errc()) refuse("the number {:.60} does not fit in 64 bits", token.text);
  if (token.integer != 0 && *first == '0') refuse("the number {:.60} starts with a zero", token.text);
  return token;
}

std::string Lexer::take_string() {
  const int line = lines_read_;
  const std::string_view quote = take(1);
  std::string text;
  while (!rest_.empty()) {
    const std::string_view byte = take(1);
    if (byte == quote) return text;
    text += byte == "\\" && !rest_.empty() ? take_escape() : byte;
  }
  line_ = line;
  refuse("a string has no closing quote");
}

/// Takes what follows a backslash, and decodes it as Python does.
std::string Lexer::take_escape() {
  constexpr std::string_view kLetters = "\\'\"abfnrtv";
  constexpr std::string_view kMeanings = "\\'\"\a\b\f\n\r\t\v";
  const char letter = rest_[0];
  // Jinja first spells what is not ASCII as escapes, so the backslash escapes that spelling's own.
  if (static_cast<unsigned char>(letter) >= 0x80) return hex_escape(take_first(rest_).code);
  unsigned code = 0;
  const auto take_code = [&](std::size_t most_digits, int base) {
    const std::string_view digits = rest_.substr(0, most_digits);
    return take(std::from_chars(digits.data(), digits.data() + digits.size(), code, base).ptr - digits.data()).size();
  };
  if (take_code(3, 8) > 0) return utf8_of(static_cast<int>(code));
  take(1);
  if (letter == '\n') return "";
  if (letter == 'N') refuse("the escape \\N is not supported");
  if (const std::size_t index = kLetters.find(letter); index != kNowhere) return {kMeanings[index]};
  const std::size_t digits = letter == 'x' ? 2 : letter == 'u' ? 4 : letter == 'U' ? 8 : 0;
  if (digits == 0) return {'\\', letter};
  if (take_code(digits, 16) != digits || code > 0x10FFFF || (code >= 0xD800 && code <= 0xDFFF))
    refuse("the escape \\{} needs {} hexadecimal digits that name a character", letter, digits);
  return utf8_of(static_cast<int>(code));
}

}  // namespace lockstep::jinja
