#pragma once

#include <piece_model.pb.h>

#include <string>
#include <string_view>

#include "text/space_mark.h"

/// The protobuf message in a SentencePiece model file.
namespace lockstep::text {

using messages::PieceModel;

/// Whether the model's normalizer leaves text unchanged, apart from marking spaces and perhaps prepending one.
bool keeps_text(const PieceModel& model);

/// Parses a model file, and refuses damage that SentencePiece would overlook or crash on.
PieceModel parse_piece_model(const std::string& content);

[[noreturn]] void refuse_piece_model(std::string_view cause);

}  // namespace lockstep::text
