#pragma once

#include <functional>

#include "lockstep/config/config.h"
#include "lockstep/formats/safetensors.h"
#include "lockstep/hub/source_metadata.h"
#include "lockstep/model/hub_form.h"
#include "lockstep/text/tokenizer.h"

namespace lockstep::hub {

/// A model to export. Its tensors have Lockstep's names.
struct Export {
  const Config& config;
  std::vector<State> tensors;
  std::function<std::vector<float>(const State& tensor)> read;
  const Tokenizer* tokenizer = nullptr;
  SourceMetadata metadata;
};

struct ExportOptions {
  DType dtype = DType::kF32;
  int64_t shard_bytes = 0;  ///< The largest file size, unless a single tensor is larger.
  /// If set, the export is an adapter of PEFT for the model in this folder, and has only the tensors that differ.
  std::optional<Path> adapted_base;
  HubForm::Library library = HubForm::Library::kTransformers;
};

/// Writes a folder that transformers or timm loads, whole or not at all. Refuses a model that the library has no class
/// for, and a folder that has anything in it.
void export_model(const Path& folder, const Export& source, const ExportOptions& options);

/// Refuses a model that the library has no class for.
void require_exportable(const Config& config, HubForm::Library library = HubForm::Library::kTransformers);

}  // namespace lockstep::hub
