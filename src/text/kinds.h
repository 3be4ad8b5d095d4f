#pragma once

#include "text/description.h"

/// The kinds of tokenizer. `description` is the tokenizer.json among `files`, or null.
namespace lockstep::text {

std::shared_ptr<const Tokenizer> make_bytes();
std::shared_ptr<const Tokenizer> make_bpe(const TokenizerFiles& files, Json description);
std::shared_ptr<const Tokenizer> make_wordpiece(const TokenizerFiles& files, Json description);
std::shared_ptr<const Tokenizer> make_sentencepiece(const TokenizerFiles& files, const Json& description);

}  // namespace lockstep::text
