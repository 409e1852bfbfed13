// The parts of a drift's error that are due to the finite time step.
#pragma once

#include "core/estimation/iteration.h"
#include "core/numerics/significance.h"
#include "core/regression/error_budget.h"

namespace driftfield {

// Adds to `budget` those of kUnresolvedRate, kSmoothingBias and kDiscretization that apply to the
// output. Returns the test of the smoothing bias against the components before it.
TestResult AddDiscretizationErrors(const FitState& state, std::size_t unit_index,
                                   std::size_t output, ErrorBudget& budget);

}  // namespace driftfield
