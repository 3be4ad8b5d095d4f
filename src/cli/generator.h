#pragma once

#include "cli/devices.h"
#include "lockstep/decode/decoder.h"
#include "lockstep/saved/saved_model.h"
#include "lockstep/text/chat_template.h"

/// What `generate` and `chat` share.
namespace lockstep::cli {

/// The default of --max-tokens for an answer in a conversation.
constexpr int64_t kUsualAnswerTokens = 1024;

Sampling sampling_of(const GeneratingOptions& options);

/// The tokens at which the model's own settings, its tokenizer and its optional chat template end a text.
StopTokens stop_tokens_for(const SavedModel& model, const GeneratingOptions& options, const Tokenizer& tokenizer,
                           const ChatTemplate* chat);

/// Refuses a model that is no text decoder, or whose tokenizer has no chat template.
ChatTemplate require_chat_template(const SavedModel& model, const GeneratingOptions& options);

/// A model of text that is loaded, with a cache for as many of the prompts at once as fit in memory.
class Generator {
 public:
  Generator(const ComputeOptions& compute, const Cluster& cluster, const SavedModel& model, const Config& config,
            const std::vector<Prompt>& prompts, int64_t beams);

  Decoder& decoder() { return *decoder_; }

 private:
  LocalMachine local_;
  DecodingPlan plan_;
  std::optional<Decoder> decoder_;
};

}  // namespace lockstep::cli
