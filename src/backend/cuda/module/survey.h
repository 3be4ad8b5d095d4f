#pragma once

#include "lockstep/backend/cuda/module.h"

namespace lockstep::cuda {

Survey take_survey();

Card describe_card(int index);
/// The card's peak memory bandwidth, in bytes a second.
double memory_bandwidth(int index);

}  // namespace lockstep::cuda
