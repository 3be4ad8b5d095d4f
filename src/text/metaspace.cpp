#include "text/metaspace.h"

#include "text/space_mark.h"

namespace lockstep::text {

Metaspace::Metaspace(const Json& pre_tokenizer, const BpeModel& model) {
  for (const Json* step : steps_of(pre_tokenizer, "pretokenizers")) {
    if (type_of(*step) != "Metaspace" || marks_spaces_)
      refuse_feature("the pre-tokenizer " + type_of(*step) + " without ByteLevel");
    if (member(*step, "replacement") != kSpaceMark || flag(*step, "split", true))
      refuse_feature("a Metaspace that splits, or has another replacement");
    marks_spaces_ = true;
    const Json& scheme = member(*step, "prepend_scheme");
    scheme_ = scheme == "never" || !flag(*step, "add_prefix_space", true) ? Scheme::kNever
              : scheme == "first"                                         ? Scheme::kFirst
                                                                          : Scheme::kAlways;
  }
  for (const auto& token : model.tokens()) {
    cuts_at_spaces_ &= !reaches_into(token.first, kSpaceMark) && !reaches_into(token.first, " ");
    cuts_at_lines_ &= !reaches_into(token.first, "\n");
  }
}

void Metaspace::split(std::string_view text, bool starts, bool continues, const Pattern::UsePart& use) const {
  std::string marked;
  if (marks_spaces_) {
    marked = with_space_marks(text);
    const bool prepends = scheme_ == Scheme::kAlways ? !continues : scheme_ == Scheme::kFirst && starts;
    if (prepends && !marked.starts_with(kSpaceMark)) marked.insert(0, kSpaceMark);
    text = marked;
  }
  std::size_t done = 0;
  for (std::size_t at = 1; at <= text.size(); ++at) {
    if (at < text.size() && !is_cut(text, at)) continue;
    use(text.substr(done, at - done));
    done = at;
  }
}

bool Metaspace::is_cut(std::string_view text, std::size_t place) const {
  const bool at_space = text[place] == ' ' || text.substr(place).starts_with(kSpaceMark);
  return (at_space ? cuts_at_spaces_ : text[place] == '\n' && cuts_at_lines_) && ends_in_word(text.substr(0, place));
}

}  // namespace lockstep::text
