#pragma once

#include <string>
#include <vector>

#include "lockstep/graph/state.h"
#include "lockstep/model/hub_form.h"

namespace lockstep::hub {

/// What PyTorch's batch norm counts its steps in.
constexpr const char* kCounter = "num_batches_tracked";

struct ForeignTensor {
  std::string name;
  Shape shape;
};

/// Our name of a parameter as the form has it, with braces if it is several tensors there. Empty if it has no place
/// there.
std::string foreign_name(const std::string& ours, const HubForm& form);

/// The tensors that make one of ours when they are joined along their first axis. Mostly there is one.
std::vector<ForeignTensor> foreign_tensors(const State& ours, const HubForm& form);

/// Their convolutions' weights are [out, in, height, width] and ours [out, height, width, in], and some of their linear
/// layers are [in, out].
std::vector<float> to_foreign_order(std::vector<float> values, const State& ours, const HubForm& form);
std::vector<float> from_foreign_order(std::vector<float> values, const State& ours, const HubForm& form);

}  // namespace lockstep::hub
