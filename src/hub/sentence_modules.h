#pragma once

#include "hub/json_file.h"

namespace lockstep::hub {

/// Sets the context in the `model` section of a text encoder, and the pooling if its folder is one of
/// sentence-transformers. Refuses modules that Lockstep does not compute.
void read_sentence_modules(const Path& folder, Json& model);

}  // namespace lockstep::hub
