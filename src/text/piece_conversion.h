#pragma once

#include <piece_model.pb.h>

#include "text/description.h"

/// From a SentencePiece model to a tokenizer.json.
namespace lockstep::text {

using messages::PieceModel;

/// What stands for a space in a piece.
inline constexpr std::string_view kSpaceMark = "\u2581";

/// Whether it changes nothing in a text but the spelling of spaces, and perhaps puts one in front.
bool keeps_text(const PieceModel& model);

/// Why no tokenizer.json is sure to give the same tokens; or nothing.
std::optional<std::string> obstacle_to_conversion(const PieceModel& model);

/// The same tokens come of it only if special tokens are not looked for in the text.
Json to_description(const PieceModel& model, std::optional<Token> start_of_text);

}  // namespace lockstep::text
