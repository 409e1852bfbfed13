// The maximum-likelihood fit of one output's jumps to the histogram of its residuals.
#pragma once

#include <optional>

#include "core/estimation/jumps/jump_sample.h"

namespace driftfield {

struct JumpFit {
  JumpProcess process;
  JumpState state;
  double variance_ratio = 1;  // Of the diffusion's part of the residuals, over the iterate's.
};

// Selects the number of components and, if `has_state_dependent_diffusion`, whether the sizes grow
// with sqrt(D). The residuals' location and variance are fitted too. Returns nothing unless the
// jumps are significant.
std::optional<JumpFit> FitJumps(const JumpHistogram& histogram, bool has_state_dependent_diffusion);

// Adds the steps of an append to the earlier rows' `state`. The form of `process` is kept.
JumpFit ExtendJumps(const JumpHistogram& histogram, JumpProcess process, const JumpState& state);

// The rate and the moments of the sizes, with standard errors by the delta method.
Jumps SummarizeJumps(const JumpProcess& process, const JumpState& state);

}  // namespace driftfield
