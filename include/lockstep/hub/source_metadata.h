#pragma once

#include <map>
#include <set>
#include <string>

#include "lockstep/formats/safetensors.h"
#include "lockstep/text/tokenizer.h"

namespace lockstep::hub {

/// What a folder from the hub says that training does not use, and that an export must give back: its special tokens,
/// its dropouts, the type of its weights and its generation_config.json. Checkpoints carry it as small files.
class SourceMetadata {
 public:
  using Files = std::map<std::string, std::string>;

  SourceMetadata() = default;
  /// Of a folder that has these tensors.
  SourceMetadata(const std::filesystem::path& folder, const TensorTypes& tensors);
  /// Takes its own files from among a checkpoint's.
  explicit SourceMetadata(const Files& attachments);

  static bool has_file(const std::string& name);
  const Files& files() const { return files_; }

  /// For a model that is given another tokenizer.
  void forget_tokens();
  std::set<Token> stop_tokens() const;
  /// The type of the source's weights, or f32 if there was no source.
  DType dtype() const;
  /// Puts it back into the small files of an export.
  void restore(Files& exported) const;

 private:
  Files files_;
};

}  // namespace lockstep::hub
