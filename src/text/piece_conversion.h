#pragma once

#include "text/description.h"
#include "text/piece_model.h"

/// From a SentencePiece model to a tokenizer.json.
namespace lockstep::text {

/// Why no tokenizer.json is sure to give the same tokens; or nothing.
std::optional<std::string> obstacle_to_conversion(const PieceModel& model);

/// The same tokens come of it only if special tokens are not looked for in the text.
Json to_description(const PieceModel& model, std::optional<Token> start_of_text);

}  // namespace lockstep::text
