// Finds the coordinates whose jumps coincide, and the correlation of their sizes.
#pragma once

#include "core/estimation/fit_state.h"

namespace driftfield {

// Sets the group, the shared rate and the size loadings of each JumpProcess. Jumps stay independent
// under a declared structure, and if over JumpProcess::kMaxGroupSize coordinates have them.
void FitSharedJumps(const IterationContext& context, FitState& state);

}  // namespace driftfield
