#include "text/pattern.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <limits>

#include "lockstep/core/error.h"
#include "text/utf8.h"

namespace lockstep::text {
namespace {

constexpr std::size_t kMaxPatternBytes = 4096;
/// PCRE2's own \s also takes U+180E, which Unicode no longer counts as a space.
constexpr const char* kSpaceClass = R"(\t-\r\x{85}\p{Z})";

std::string pcre2_message(int code) {
  std::array<PCRE2_UCHAR, 256> message{};
  pcre2_get_error_message(code, message.data(), message.size());
  return reinterpret_cast<const char*>(message.data());
}

/// The first syntax element of a regular expression: an escape, a Unicode property, a repeat count or a character.
std::string_view first_element(std::string_view rest) {
  const bool braced = rest.starts_with("\\p{") || rest.starts_with("\\P{") || rest.starts_with("\\x{") ||
                      (rest.starts_with('{') && rest.find_first_not_of("0123456789,", 1) == rest.find('}'));
  if (braced && rest.find('}') != std::string_view::npos) return rest.substr(0, rest.find('}') + 1);
  return rest.substr(0, rest.starts_with('\\') ? 2 : 1);
}

/// Whether Oniguruma and PCRE2 give `element` the same meaning. `after` is the rest of the expression.
bool is_portable(std::string_view element, std::string_view after, bool in_class) {
  if (element.starts_with('\\') && element.size() > 1) {
    const unsigned char letter = element[1];
    // A name longer than a general category's is a script, which PCRE2 matches by Script_Extensions.
    if (letter == 'p' || letter == 'P') return element.size() > 2 && element.size() <= std::size("\\p{Lu}") - 1;
    if (letter == 'S') return !in_class;
    if (letter == 'x') return element.size() > 2 || (!after.empty() && after[0] < '8');
    return std::isalnum(letter) == 0 || std::string_view("sdDrntf").find(letter) != std::string_view::npos;
  }
  if (in_class) return element != "[" && !(element == "&" && after.starts_with('&'));
  if (element.starts_with('{')) return !element.starts_with("{,") && !after.starts_with('+');
  if (element != "(") return true;
  constexpr std::array kGroups{"?:", "?i:", "?=", "?!", "?<=", "?<!", "?>"};
  return !(after.starts_with('?') || after.starts_with('*')) ||
         std::ranges::any_of(kGroups, [&](const char* group) { return after.starts_with(group); });
}

std::string in_pcre2_syntax(std::string_view rest) {
  std::string translated;
  bool in_class = false;
  while (!rest.empty()) {
    const std::string_view element = first_element(rest);
    if (!is_portable(element, rest.substr(element.size()), in_class)) {
      refuse(
          "its pattern has syntax that Lockstep lacks, at \"{:.16}\"; write it another way, or use another tokenizer",
          rest);
    }
    if (element == "[" || element == "]") in_class = element == "[";
    if (element == "\\s") {
      translated += in_class ? kSpaceClass : fmt::format("[{}]", kSpaceClass);
    } else if (element == "\\S") {
      translated += fmt::format("[^{}]", kSpaceClass);
    } else {
      translated += element;
    }
    rest.remove_prefix(element.size());
  }
  return translated;
}

/// PCRE2's scratch state. A match is copied out before the callback runs, so nested searches can share the state.
struct MatchState {
  std::unique_ptr<pcre2_match_data, decltype(&pcre2_match_data_free)> data{pcre2_match_data_create(1, nullptr),
                                                                           pcre2_match_data_free};
  std::unique_ptr<pcre2_match_context, decltype(&pcre2_match_context_free)> context{pcre2_match_context_create(nullptr),
                                                                                    pcre2_match_context_free};
};

/// PCRE2's match limit for a text of `bytes`: enough for a pattern that passes over the text a few times.
std::uint32_t step_limit(std::size_t bytes) {
  return std::min<std::size_t>(100'000 + 16 * bytes, std::numeric_limits<std::uint32_t>::max());
}

}  // namespace

Pattern::Pattern(std::string_view expression) {
  if (expression.size() > kMaxPatternBytes)
    refuse("its pattern is longer than {} bytes; use another tokenizer", kMaxPatternBytes);
  const std::string translated = in_pcre2_syntax(expression);
  int error = 0;
  PCRE2_SIZE offset = 0;
  code_.reset(pcre2_compile(reinterpret_cast<PCRE2_SPTR>(translated.c_str()), translated.size(),
                            PCRE2_UTF | PCRE2_UCP | PCRE2_MULTILINE, &error, &offset, nullptr),
              pcre2_code_free);
  if (!code_) refuse("its pattern \"{:.200}\" is wrong: {}; correct it", expression, pcre2_message(error));
  pcre2_jit_compile(code_.get(), PCRE2_JIT_COMPLETE);  // Where it fails, PCRE2 interprets the pattern.
}

void Pattern::match_characters(std::string_view text, const UsePart& use) const {
  thread_local const MatchState state;
  for (std::size_t from = 0; from < text.size();) {
    pcre2_set_match_limit(state.context.get(), step_limit(text.size() - from));
    const int outcome = pcre2_match(code_.get(), reinterpret_cast<PCRE2_SPTR>(text.data()), text.size(), from,
                                    PCRE2_NO_UTF_CHECK, state.data.get(), state.context.get());
    if (outcome == PCRE2_ERROR_NOMATCH) return;
    if (outcome < 0) {
      refuse("the tokenizer's pattern costs too much on this text: {}; use a simpler pattern", pcre2_message(outcome));
    }
    const PCRE2_SIZE* bounds = pcre2_get_ovector_pointer(state.data.get());
    const std::string_view match = text.substr(bounds[0], bounds[1] - bounds[0]);
    from = bounds[1] + (match.empty() ? character_bytes(text.substr(bounds[1])) : 0);
    use(match);
  }
}

void Pattern::for_each_match(std::string_view text, const UsePart& use) const {
  for_each_utf8_run(text, [&](std::string_view run, bool valid) {
    if (valid) match_characters(run, use);
  });
}

void Pattern::split(std::string_view text, const UsePart& use) const {
  const char* done = text.data();
  const auto give_up_to = [&](const char* end) {
    if (end != done) use({done, end});
    done = end;
  };
  for_each_match(text, [&](std::string_view match) {
    give_up_to(match.data());
    give_up_to(match.data() + match.size());
  });
  give_up_to(text.data() + text.size());
}

}  // namespace lockstep::text
