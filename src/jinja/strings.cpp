#include "jinja/strings.h"

#include <unicode/bytestream.h>
#include <unicode/casemap.h>
#include <unicode/stringoptions.h>
#include <unicode/uchar.h>

#include <charconv>
#include <cstring>
#include <limits>

#include "jinja/characters.h"
#include "lockstep/core/error.h"

namespace lockstep::jinja {
namespace {

void append_in_case(std::string_view text, LetterCase letter_case, Storage& out) {
  if (text.size() > std::numeric_limits<int>::max() / 4) refuse("a string is too long to change its case");
  Budget::spend(std::ssize(text));
  std::string mapped;
  icu::StringByteSink<std::string> sink(&mapped);
  const icu::StringPiece piece(text.data(), static_cast<int>(text.size()));
  UErrorCode status = U_ZERO_ERROR;
  if (letter_case == LetterCase::kLower) icu::CaseMap::utf8ToLower("", 0, piece, sink, nullptr, status);
  if (letter_case == LetterCase::kUpper) icu::CaseMap::utf8ToUpper("", 0, piece, sink, nullptr, status);
  if (letter_case == LetterCase::kCapitalized) {
    constexpr unsigned kFirstCharacterOnly = U_TITLECASE_WHOLE_STRING | U_TITLECASE_NO_BREAK_ADJUSTMENT;
    icu::CaseMap::utf8ToTitle("", kFirstCharacterOnly, nullptr, piece, sink, nullptr, status);
  }
  if (U_FAILURE(status)) fail("cannot change the case of a string: {}", u_errorName(status));
  out.append(mapped);
}

/// Removes and returns the longest prefix whose characters all pass the test.
template <class Test>
std::string_view take_while(std::string_view& text, const Test& passes) {
  const std::string_view whole = text;
  for (std::string_view rest = text; !rest.empty() && passes(take_first(rest).code);) text = rest;
  Budget::spend_on_bytes(whole.size() - text.size());
  return whole.substr(0, whole.size() - text.size());
}

}  // namespace

std::size_t find_text(std::string_view text, std::string_view part) {
  if (part.empty()) return 0;
  if (part.size() > text.size()) return std::string_view::npos;
  const auto* found = static_cast<const char*>(memmem(text.data(), text.size(), part.data(), part.size()));
  Budget::spend_on_bytes(found == nullptr ? text.size() : found - text.data() + part.size());
  return found == nullptr ? std::string_view::npos : found - text.data();
}

Value stripped(const Value& text, const Value& characters, Sides sides) {
  const bool spaces = characters.is(Kind::kNone);
  const std::string_view listed = spaces ? "" : characters.text();
  const auto goes = [&](const Character& character) {
    Budget::spend();
    return spaces ? is_space(character.code) : find_text(listed, character.bytes) != std::string_view::npos;
  };
  std::string_view kept = text.text();
  for (auto rest = kept; sides != Sides::kRight && !rest.empty() && goes(take_first(rest));) kept = rest;
  for (auto rest = kept; sides != Sides::kLeft && !rest.empty() && goes(take_last(rest));) kept = rest;
  return text.part(kept);
}

Value split_text(const Value& text, const Value& separator, int64_t limit) {
  Storage parts;
  std::string_view rest = text.text();
  if (separator.is(Kind::kNone)) {
    for (take_while(rest, is_space); !rest.empty() && limit != std::ssize(parts.items()); take_while(rest, is_space))
      parts.push(text.part(take_while(rest, [](int code) { return !is_space(code); })));
    if (!rest.empty()) parts.push(text.part(rest));
    return Value::of(Kind::kList, std::move(parts));
  }
  if (separator.text().empty()) refuse("cannot split at an empty separator");
  while (limit != std::ssize(parts.items())) {
    const std::size_t at = find_text(rest, separator.text());
    if (at == std::string_view::npos) break;
    parts.push(text.part(rest.substr(0, at)));
    rest.remove_prefix(at + separator.text().size());
  }
  parts.push(text.part(rest));
  return Value::of(Kind::kList, std::move(parts));
}

Value replaced(const Value& text, std::string_view old, std::string_view replacement, int64_t limit) {
  Storage out;
  std::string_view rest = text.text();
  for (int64_t done = 0; done != limit; ++done) {
    const std::size_t at = find_text(rest, old);
    if (at == std::string_view::npos) break;
    out.append(rest.substr(0, at));
    out.append(replacement);
    rest.remove_prefix(at + old.size());
    if (rest.empty()) break;
    if (old.empty()) out.append(take_first(rest).bytes);  // The empty string is found around every character.
  }
  out.append(rest);
  return Value::string(std::move(out));
}

Value split_lines(const Value& text) {
  constexpr std::u32string_view kLineEnds = U"\n\v\f\r\x1C\x1D\x1E\x85\u2028\u2029";
  Storage lines;
  for (std::string_view rest = text.text(); !rest.empty();) {
    lines.push(text.part(take_while(rest, [&](int code) { return kLineEnds.find(code) == std::string_view::npos; })));
    if (rest.starts_with("\r\n")) rest.remove_prefix(1);
    if (!rest.empty()) take_first(rest);
  }
  return Value::of(Kind::kList, std::move(lines));
}

Value in_case(const Value& text, LetterCase letter_case) {
  Storage out;
  append_in_case(text.text(), letter_case, out);
  return Value::string(std::move(out)).as_markup(text.is_markup());
}

Value titled_by_method(const Value& text) {
  const auto cased = [](int code) { return u_hasBinaryProperty(code, UCHAR_CASED) != 0; };
  Storage out;
  for (std::string_view rest = text.text(); !rest.empty();) {
    append_in_case(take_while(rest, cased), LetterCase::kCapitalized, out);
    out.append(take_while(rest, [&](int code) { return !cased(code); }));
  }
  return Value::string(std::move(out));
}

Value titled_by_filter(const Value& text) {
  const auto separates = [](int code) {
    return is_space(code) || std::u32string_view(U"-({[<").find(code) != std::string_view::npos;
  };
  Storage out;
  for (std::string_view rest = text.text(); !rest.empty();) {
    std::string_view word = take_while(rest, [&](int code) { return !separates(code); });
    if (!word.empty()) append_in_case(take_first(word).bytes, LetterCase::kUpper, out);
    append_in_case(word, LetterCase::kLower, out);
    out.append(take_while(rest, separates));
  }
  return Value::string(std::move(out));
}

Value html_escaped(const Value& text) {
  if (text.is_markup()) return text;
  Value escaped = text;
  for (const std::string_view rule : {"&&amp;", "<&lt;", ">&gt;", "'&#39;", "\"&#34;"})
    escaped = replaced(escaped, rule.substr(0, 1), rule.substr(1), -1);
  return escaped.as_markup(true);
}

std::optional<Value> number_in(std::string_view text) {
  Budget::spend(std::ssize(text));
  // Python also reads the digits of other scripts, an underscore between two digits, and a plus sign.
  std::string plain;
  bool after_digit = false;
  for (std::string_view rest = skip_space(drop_trailing_space(text)); !rest.empty();) {
    Character character = take_first(rest);
    if (character.code == '_' && after_digit && !rest.empty()) {
      character = take_first(rest);
      if (!u_isdigit(character.code)) return std::nullopt;
    }
    after_digit = u_isdigit(character.code) != 0;
    plain += after_digit ? static_cast<char>('0' + u_charDigitValue(character.code)) : character.bytes[0];
  }
  const char* first = plain.data() + (plain.starts_with('+') && !plain.starts_with("+-") ? 1 : 0);
  const char* last = plain.data() + plain.size();
  const auto reads_all = [&](auto& number) {
    const std::from_chars_result result = std::from_chars(first, last, number);
    if (result.ptr == last && result.ec == std::errc::result_out_of_range)
      refuse("the number {:.60} does not fit in 64 bits", plain);
    return result.ptr == last && result.ec == std::errc();
  };
  if (int64_t integer = 0; reads_all(integer)) return Value::integer(integer);
  if (double real = 0; reads_all(real)) return Value::real(real);
  return std::nullopt;
}

}  // namespace lockstep::jinja
