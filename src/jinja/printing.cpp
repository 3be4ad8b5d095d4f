#include "jinja/printing.h"

#include <cmath>

#include "jinja/characters.h"
#include "jinja/operators.h"
#include "lockstep/core/error.h"

namespace lockstep::jinja {
namespace {

std::string number_text(const Value& value) {
  if (value.is(Kind::kInteger)) return std::to_string(value.whole());
  if (value.is(Kind::kHugeInteger)) return std::to_string(static_cast<std::uint64_t>(value.number()));
  if (std::isnan(value.number())) return "nan";
  // fmt picks the same shortest digits as Python, and switches to an exponent at the same sizes.
  const std::string text = fmt::format("{}", static_cast<double>(value.number()));
  return text.find_first_of(".en") == std::string::npos ? text + ".0" : text;
}

/// Appends the text between quotes. `escape` gives a character's replacement, or nothing to keep the character.
template <class Escape>
void print_quoted(std::string_view text, std::string_view quote, Storage& out, const Escape& escape) {
  out.append(quote);
  for (std::string_view rest = text; !rest.empty();) {
    const Character character = take_first(rest);
    const int code = character.code;
    if (code < 0 || (code >= ' ' && code <= '~' && code != '\\' && code != quote[0])) continue;
    const std::string escaped = code == '\\' || code == quote[0] ? "\\" + std::string(character.bytes)
                                : code == '\n'                   ? "\\n"
                                : code == '\r'                   ? "\\r"
                                : code == '\t'                   ? "\\t"
                                                                 : escape(code);
    if (escaped.empty()) continue;
    out.append(text.substr(0, text.size() - rest.size() - character.bytes.size()));
    out.append(escaped);
    text = rest;
  }
  out.append(text);
  out.append(quote);
}

/// Appends Python's repr() of the value.
void print_literal(const Value& value, Storage& out) {
  if (value.is(Kind::kUndefined)) return out.append("Undefined");
  if (value.is(Kind::kNone)) return out.append("None");
  if (value.is(Kind::kBoolean)) return out.append(value.truth() ? "True" : "False");
  if (value.is_number()) return out.append(number_text(value));
  if (value.is(Kind::kString)) {
    const std::string_view text = value.text();
    const bool doubled = text.find('\'') != std::string_view::npos && text.find('"') == std::string_view::npos;
    if (value.is_markup()) out.append("Markup(");
    print_quoted(text, doubled ? "\"" : "'", out, [](int code) { return is_printable(code) ? "" : hex_escape(code); });
    if (value.is_markup()) out.append(")");
    return;
  }
  const bool dict = value.is(Kind::kDict);
  const bool list = value.is(Kind::kList);
  if (!dict && !list && !value.is(Kind::kTuple)) refuse("printing {} is not supported", value.described());
  out.append(dict ? "{" : list ? "[" : "(");
  const std::span<const Value> items = value.items();
  for (std::size_t index = 0; index < items.size(); ++index) {
    if (index > 0) out.append(dict && index % 2 == 1 ? ": " : ", ");
    print_literal(items[index], out);
  }
  out.append(dict ? "}" : list ? "]" : items.size() == 1 ? ",)" : ")");
}

std::string json_escape(int code, bool ensure_ascii) {
  if (code == '\b') return "\\b";
  if (code == '\f') return "\\f";
  if (code >= ' ' && !ensure_ascii) return "";
  if (code < 0x10000) return fmt::format("\\u{:04x}", code);
  return fmt::format("\\u{:04x}\\u{:04x}", 0xD7C0 + (code >> 10), 0xDC00 + (code & 0x3FF));
}

void print_json(const Value& value, const JsonStyle& style, int depth, Storage& out) {
  if (value.is(Kind::kNone)) return out.append("null");
  if (value.is(Kind::kBoolean)) return out.append(value.truth() ? "true" : "false");
  if (value.is_number()) {
    const std::string text = number_text(value);
    return out.append(text == "nan" ? "NaN" : text == "inf" ? "Infinity" : text == "-inf" ? "-Infinity" : text);
  }
  if (value.is(Kind::kString))
    return print_quoted(value.text(), "\"", out, [&](int code) { return json_escape(code, style.ensure_ascii); });
  const bool dict = value.is(Kind::kDict);
  if (!dict && !value.is(Kind::kList) && !value.is(Kind::kTuple)) value.refuse_as("something that JSON can hold");

  const auto start_line = [&](int level) {
    if (!style.indent) return;
    out.append("\n");
    for (; level > 0; --level) out.append(*style.indent);
  };
  Value entries = dict ? pairs_of(value) : value;
  if (dict && style.sort_keys)
    entries = sorted(
        entries, [](const Value& pair) { return pair.items()[0]; }, false);
  out.append(dict ? "{" : "[");
  for (const Value& entry : entries.items()) {
    if (&entry != entries.items().data()) out.append(style.item_separator);
    start_line(depth + 1);
    if (dict) {
      const Value& key = entry.items()[0];
      if (!key.is(Kind::kString) && !key.is(Kind::kNone) && !key.is_number()) key.refuse_as("a key that JSON can hold");
      print_json(key.is(Kind::kString) ? key : to_json_text(key, style), style, depth, out);
      out.append(style.key_separator);
    }
    print_json(dict ? entry.items()[1] : entry, style, depth + 1, out);
  }
  if (!entries.items().empty()) start_line(depth);
  out.append(dict ? "}" : "]");
}

}  // namespace

void print(const Value& value, Storage& out) {
  if (value.is(Kind::kString)) return out.append(value.text());
  if (!value.is(Kind::kUndefined)) print_literal(value, out);
}

Value to_text(const Value& value) {
  if (value.is(Kind::kString)) return value;
  Storage out;
  print(value, out);
  return Value::string(std::move(out));
}

Value to_json_text(const Value& value, const JsonStyle& style) {
  Storage out;
  print_json(value, style, 0, out);
  return Value::string(std::move(out));
}

}  // namespace lockstep::jinja
