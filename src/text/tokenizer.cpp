#include "lockstep/text/tokenizer.h"

#include "text/kinds.h"

namespace lockstep {
namespace {

bool describes_byte_level(const text::Json& description) {
  return text::in_json_file(text::kDescriptionFile, [&] {
    return std::ranges::any_of(text::steps_of(text::member(description, "pre_tokenizer"), "pretokenizers"),
                               [](const text::Json* step) { return text::type_of(*step) == "ByteLevel"; });
  });
}

}  // namespace

std::shared_ptr<const Tokenizer> Tokenizer::make(const TokenizerFiles& files) {
  if (files.empty()) return text::make_bytes();
  const text::Json description = text::parse_json_file(files, text::kDescriptionFile);
  if (files.contains(kPiecesFile) && !describes_byte_level(description))
    return text::make_sentencepiece(files, description);
  if (description.is_null())
    refuse("the tokenizer has neither {} nor {}; add one", text::kDescriptionFile, kPiecesFile);
  return text::make_byte_level(files, description);
}

}  // namespace lockstep
