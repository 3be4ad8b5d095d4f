#pragma once

#include <piece_model.pb.h>

#include <string>
#include <string_view>

#include "text/space_mark.h"

/// The file of a SentencePiece model.
namespace lockstep::text {

using messages::PieceModel;

/// Whether it changes nothing in a text but the spelling of spaces, and perhaps puts one in front.
bool keeps_text(const PieceModel& model);

/// Refuses the damage that the library would overlook, or crash on.
PieceModel parse_piece_model(const std::string& content);

[[noreturn]] void refuse_piece_model(std::string_view cause);

}  // namespace lockstep::text
