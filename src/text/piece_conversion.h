#pragma once

#include "text/description.h"
#include "text/piece_model.h"

/// Converts a SentencePiece model to a tokenizer.json.
namespace lockstep::text {

/// The reason why a tokenizer.json might give different tokens than the model, or empty if the conversion is exact.
std::optional<std::string> obstacle_to_conversion(const PieceModel& model);

/// Builds the tokenizer.json. It gives the model's tokens only if special tokens are not matched in the text.
Json to_description(const PieceModel& model, std::optional<Token> start_of_text);

}  // namespace lockstep::text
