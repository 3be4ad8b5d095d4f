// Prompts, each with a chosen and a rejected answer, for DPO.

#include "data/conversations.h"

namespace lockstep::sources::preferences {
namespace {

constexpr ConversationForm kForm{"preference", preference_of, /*is_preference=*/true};

class Preferences final : public ConversationSource {
 public:
  Preferences(Keys& keys, const SourceContext& context) : ConversationSource(keys, context, kForm) {}
};

}  // namespace

SourceType type() {
  return {.name = "preferences",
          .holds = "preferences between answers",
          .kinds = {ModelKind::kTextDecoder},
          .read = SourceType::make<Preferences>,
          .match = [](const Path& path) { return ConversationSource::match(path, kForm); },
          .holds_conversations = true,
          .holds_preferences = true};
}

}  // namespace lockstep::sources::preferences
