#pragma once

#include "data/split_files.h"
#include "lockstep/data/source.h"
#include "lockstep/text/conversation.h"

namespace lockstep {

/// What tells the sources of conversations apart.
struct ConversationForm {
  const char* sample = "";  ///< What messages call one record.
  /// A record's conversations: one, or a chosen and a rejected one.
  std::vector<Conversation> (*read)(const nlohmann::ordered_json& record) = nullptr;
  bool is_preference = false;
};

/// The base class of sources whose records are conversations. Each fills a row of its own, so it attends only to itself
/// and its positions start at 0.
class ConversationSource : public DataSource {
 public:
  ConversationSource(Keys& keys, const SourceContext& context, const ConversationForm& form);

  Data load(DataIndex index, const LoadLimits& limits) const final;
  const TokenizerChoice* tokenizer() const final { return &tokenizer_; }

  /// SourceType::match for this form. A file that also has the key "text" may be meant as plain text.
  static SourceType::Match match(const Path& path, const ConversationForm& form);

 protected:
  bool trains_on_all_ = false;

 private:
  class Collector;

  bool can_evaluate_alone() const final { return !files_.eval.empty(); }

  ConversationForm form_;
  SplitFiles files_;
  double eval_fraction_;
  int64_t context_;
  TokenizerChoice tokenizer_;
};

}  // namespace lockstep
