#pragma once

#include <string>
#include <vector>

#include "lockstep/graph/state.h"
#include "lockstep/model/hub_form.h"

namespace lockstep::hub {

/// The name of the step counter in PyTorch's batch norm.
constexpr const char* kCounter = "num_batches_tracked";

/// What PEFT appends to a module's name.
constexpr const char* kLoraA = ".lora_A.weight";
constexpr const char* kLoraB = ".lora_B.weight";

struct ForeignTensor {
  std::string name;
  Shape shape;
};

/// The form's name for one of our parameters, with braces if it is several tensors there. Empty if it has none.
std::string foreign_name(const std::string& ours, const HubForm& form);

/// The name of the module to which one of LoRA's tensors adds.
std::string adapted_module(const State& adapter, const HubForm& form);

/// The Hugging Face tensors that make one of ours when concatenated along their first axis. Usually there is one.
std::vector<ForeignTensor> foreign_tensors(const State& ours, const HubForm& form);

/// Convert between our axis order and Hugging Face's. Its convolution weights are [out, in, height, width] and ours are
/// [out, height, width, in]. Some of its linear layers are [in, out].
std::vector<float> to_foreign_order(std::vector<float> values, const State& ours, const HubForm& form);
std::vector<float> from_foreign_order(std::vector<float> values, const State& ours, const HubForm& form);

}  // namespace lockstep::hub
