// Turns a finished filter fit into a model's unit and equations.
#pragma once

#include "core/estimation/estimate.h"
#include "core/estimation/state_space/filter_iteration.h"

namespace driftfield {

// Without verdicts. `system` is the observed one.
Estimate BuildEstimate(const System& system, const FilterFit& fit, double median_step);

}  // namespace driftfield
