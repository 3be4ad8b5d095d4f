// Conversations, whose answers a language model learns.

#include "data/conversations.h"

namespace lockstep::sources::chat {
namespace {

constexpr ConversationForm kForm{
    "conversation", [](const nlohmann::ordered_json& record) { return std::vector{conversation_of(record)}; }};

class Chat final : public ConversationSource {
 public:
  Chat(Keys& keys, const SourceContext& context) : ConversationSource(keys, context, kForm) {
    trains_on_all_ =
        keys.choice(Key("train_on", "Which tokens of [a conversation](chat.md#what-is-trained) the loss covers")
                        .describing_files(),
                    {"assistant", "all"}, 0) == 1;
  }
};

}  // namespace

SourceType type() {
  return {.name = "chat",
          .holds = "conversations",
          .kinds = {ModelKind::kTextDecoder},
          .read = SourceType::make<Chat>,
          .match = [](const Path& path) { return ConversationSource::match(path, kForm); },
          .holds_conversations = true};
}

}  // namespace lockstep::sources::chat
