#include "text/piece_conversion.h"

#include <set>
#include <unordered_set>

#include "text/utf8.h"

namespace lockstep::text {
namespace {

using Piece = PieceModel::Piece;

std::unordered_set<std::string_view> normal_pieces(const PieceModel& model) {
  std::unordered_set<std::string_view> texts;
  for (const Piece& piece : model.pieces()) {
    if (piece.kind() == Piece::NORMAL) texts.insert(piece.text());
  }
  return texts;
}

/// Derives the BPE merges. SentencePiece joins any two neighbours that form a piece, best score first, so each way to
/// split a piece is a merge. Their order within a piece does not matter, since its characters can reach only one split.
Json merges_of(const PieceModel& model) {
  const std::unordered_set<std::string_view> normal = normal_pieces(model);
  std::map<float, std::string_view, std::greater<>> by_score;
  for (const Piece& piece : model.pieces()) {
    if (piece.kind() == Piece::NORMAL && character_bytes(piece.text()) < piece.text().size())
      by_score[piece.score()] = piece.text();
  }
  Json merges = Json::array();
  for (const auto& [score, text] : by_score) {
    for (std::size_t at = 1; at < text.size(); ++at) {
      if (normal.contains(text.substr(0, at)) && normal.contains(text.substr(at)))
        merges.push_back(Json::array({text.substr(0, at), text.substr(at)}));
    }
  }
  return merges;
}

Json replacement(std::string_view from, std::string_view to) {
  return {{"type", "Replace"}, {"pattern", {{"String", from}}}, {"content", to}};
}

Json template_starting_with(const std::string& content, Token token) {
  const Json start{{"SpecialToken", {{"id", content}, {"type_id", 0}}}};
  const auto sequence = [](const char* id) { return Json{{"Sequence", {{"id", id}, {"type_id", 0}}}}; };
  const Json definition{{"id", content}, {"ids", Json::array({token})}, {"tokens", Json::array({content})}};
  return {{"type", "TemplateProcessing"},
          {"single", Json::array({start, sequence("A")})},
          {"pair", Json::array({start, sequence("A"), start, sequence("B")})},
          {"special_tokens", {{content, definition}}}};
}

}  // namespace

std::optional<std::string> obstacle_to_conversion(const PieceModel& model) {
  if (model.trainer().algorithm() != PieceModel::Trainer::BPE) return "is not BPE";
  if (!keeps_text(model)) return "normalizes its text";
  if (!model.trainer().byte_fallback()) return "has no byte fallback";
  const std::unordered_set<std::string_view> normal = normal_pieces(model);
  std::set<float> scores;
  for (const Piece& piece : model.pieces()) {
    if (piece.kind() == Piece::USER_DEFINED || piece.kind() == Piece::UNUSED)
      return "has user-defined or unused pieces";
    const bool one_character = character_bytes(piece.text()) == piece.text().size();
    if (piece.kind() != Piece::NORMAL && one_character) return "has a special piece of one character";
    if (piece.kind() != Piece::NORMAL || one_character) continue;
    if (!scores.insert(piece.score()).second) return "has pieces of equal score";
    for (std::string_view rest = piece.text(); !rest.empty(); rest.remove_prefix(character_bytes(rest))) {
      if (!normal.contains(rest.substr(0, character_bytes(rest)))) return "has pieces whose characters are no pieces";
    }
  }
  return std::nullopt;
}

Json to_description(const PieceModel& model, std::optional<Token> start_of_text) {
  Json vocabulary = Json::object();
  Json special = Json::array();
  for (Token token = 0; token < model.pieces_size(); ++token) {
    const Piece& piece = model.pieces(token);
    vocabulary[piece.text()] = token;
    if (piece.kind() == Piece::CONTROL || piece.kind() == Piece::UNKNOWN)
      special.push_back(special_token_entry(piece.text(), token));
  }
  Json normalizers = Json::array({replacement(" ", kSpaceMark)});
  Json decoders = Json::array({replacement(kSpaceMark, " "), {{"type", "ByteFallback"}}, {{"type", "Fuse"}}});
  if (model.normalizer().add_dummy_prefix()) {
    normalizers.push_back({{"type", "Prepend"}, {"prepend", kSpaceMark}});
    decoders.push_back({{"type", "Strip"}, {"content", " "}, {"start", 1}, {"stop", 0}});
  }
  Json description{
      {"version", "1.0"},
      {"added_tokens", special},
      {"normalizer", {{"type", "Sequence"}, {"normalizers", normalizers}}},
      {"decoder", {{"type", "Sequence"}, {"decoders", decoders}}},
      {"model", {{"type", "BPE"}, {"byte_fallback", true}, {"vocab", vocabulary}, {"merges", merges_of(model)}}}};
  if (start_of_text)
    description["post_processor"] = template_starting_with(model.pieces(*start_of_text).text(), *start_of_text);
  return description;
}

}  // namespace lockstep::text
