#pragma once

#include <map>
#include <set>
#include <string>

#include "lockstep/formats/safetensors.h"
#include "lockstep/text/tokenizer.h"

namespace lockstep::hub {

/// The parts of a Hugging Face folder that training does not use but an export must restore: special tokens, dropout
/// rates, the weights' type and generation_config.json. Checkpoints carry them as small files.
class SourceMetadata {
 public:
  using Files = std::map<std::string, std::string>;

  SourceMetadata() = default;
  /// Reads the metadata of a folder that has these tensors.
  SourceMetadata(const std::filesystem::path& folder, const TensorTypes& tensors);
  /// Picks the metadata files out of a checkpoint's attachments.
  explicit SourceMetadata(const Files& attachments);

  static bool has_file(const std::string& name);
  const Files& files() const { return files_; }

  /// Drops the special tokens, for a model that is given another tokenizer.
  void forget_tokens();
  std::set<Token> stop_tokens() const;
  /// For a model that learns to end its turn with a token at which its source did not stop.
  void add_stop_token(Token token);
  /// The type of the source's weights, or f32 if there was no source.
  DType dtype() const;
  /// Writes the metadata back into the small files of an export.
  void restore(Files& exported) const;

 private:
  Files files_;
};

}  // namespace lockstep::hub
