#pragma once

/// The headers that a model family's source file needs.

#include "lockstep/core/error.h"
#include "lockstep/model/hub_form.h"
#include "lockstep/model/kinds.h"
#include "lockstep/model/transformer_keys.h"
#include "lockstep/nn/parameter.h"
