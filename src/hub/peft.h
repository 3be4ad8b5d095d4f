#pragma once

#include "hub/shards.h"
#include "lockstep/hub/export.h"
#include "lockstep/model/hub_form.h"

/// The folders in which the PEFT library keeps LoRA's adapters.
namespace lockstep::hub {

constexpr const char* kAdapterConfigFile = "adapter_config.json";

/// Lays the adapter's tensors over the base's `weights`, and returns the base's config with `model.lora`. Refuses what
/// Lockstep does not compute, naming the file and the key.
Config add_peft_adapter(const Path& folder, const Config& base, const HubForm& form, Shards& weights);

/// Writes an adapter's two files. `source` has only the tensors that differ from those of the model in `base`.
void write_peft_adapter(const Path& folder, const Export& source, const Path& base, DType dtype);

}  // namespace lockstep::hub
