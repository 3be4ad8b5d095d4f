#include "text/piece_model.h"

#include <cmath>
#include <cstring>
#include <vector>

#include "lockstep/core/error.h"
#include "text/utf8.h"

namespace lockstep::text {
namespace {

/// SentencePiece builds its tables by recursion over a piece's bytes, so a long piece could overflow the stack.
constexpr std::size_t kMaxPieceBytes = 1024;

bool is_sound_piece(const PieceModel::Piece& piece) {
  bool sound = piece.text().size() <= kMaxPieceBytes && piece.text().find('\0') == std::string::npos;
  for_each_utf8_run(piece.text(), [&](std::string_view /*run*/, bool valid) { sound &= valid; });
  return sound && std::isfinite(piece.score());
}

/// Validates the normalizer's precompiled_charsmap, because SentencePiece follows its offsets unchecked. The table is a
/// size, a double-array trie of that size, and the C strings to which the trie's leaves point.
bool is_sound_table(std::string_view table) {
  constexpr std::uint32_t kIsLeaf = 1U << 31U;
  constexpr std::uint32_t kHasWideOffset = 1U << 9U;
  constexpr std::uint32_t kHasLeaf = 1U << 8U;
  std::uint32_t trie_bytes = 0;
  if (table.size() <= sizeof trie_bytes || !table.ends_with('\0')) return false;
  std::memcpy(&trie_bytes, table.data(), sizeof trie_bytes);
  table.remove_prefix(sizeof trie_bytes);
  if (trie_bytes == 0 || trie_bytes % sizeof(std::uint32_t) != 0 || trie_bytes >= table.size()) return false;
  std::vector<std::uint32_t> units(trie_bytes / sizeof(std::uint32_t));
  std::memcpy(units.data(), table.data(), trie_bytes);
  for (std::size_t at = 0; at < units.size(); ++at) {
    const std::uint32_t unit = units[at];
    if (at > 0 && (unit & kIsLeaf) != 0) continue;
    const std::size_t children = at ^ (unit >> 10U << ((unit & kHasWideOffset) != 0 ? 8U : 0U));
    if ((children | 0xFFU) >= units.size()) return false;
    if ((unit & kHasLeaf) != 0 && (units[children] & ~kIsLeaf) >= table.size() - trie_bytes) return false;
  }
  return true;
}

}  // namespace

bool keeps_text(const PieceModel& model) {
  const PieceModel::Normalizer& normalizer = model.normalizer();
  return normalizer.precompiled_charsmap().empty() && !normalizer.remove_extra_whitespaces() &&
         normalizer.escape_whitespaces() && !model.trainer().treat_whitespace_as_suffix();
}

PieceModel parse_piece_model(const std::string& content) {
  PieceModel model;
  if (!model.ParseFromString(content) || model.pieces().empty()) refuse_piece_model("it has no list of pieces");
  // SentencePiece would accept a truncated file, and use its defaults.
  if (!model.has_trainer() || !model.has_normalizer()) refuse_piece_model("it is cut short");
  if (!std::all_of(model.pieces().begin(), model.pieces().end(), is_sound_piece))
    refuse_piece_model("a piece is damaged");
  const std::string& table = model.normalizer().precompiled_charsmap();
  if (!table.empty() && !is_sound_table(table)) refuse_piece_model("its normalizer's table is damaged");
  return model;
}

void refuse_piece_model(std::string_view cause) {
  refuse("it is neither a tokenizer.json nor a sound SentencePiece model ({:.200}); get the file anew", cause);
}

}  // namespace lockstep::text
