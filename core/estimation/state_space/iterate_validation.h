// The conditions under which rows can be appended to a stored state-space fit.
#pragma once

#include "core/estimation/state_space/state_space_iterate.h"

namespace driftfield {

// Throws FieldError. The rest of `model` must be valid.
void ValidateStateSpaceIterate(const StateSpaceIterate& iterate, const ModelData& model);

}  // namespace driftfield
