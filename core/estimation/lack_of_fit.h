// The part of a drift's error that is due to its functional form.
#pragma once

#include "core/regression/binned_samples.h"
#include "core/regression/error_budget.h"

namespace driftfield {

// Adds a constant component to `budget`: the excess chi-square of `mean` on `samples` over their
// total weight, if it is significant, plus the squared tolerance of the splines that store `mean`.
void AddLackOfFitError(const BinnedSamples& samples, const Expansion& mean, ErrorBudget& budget);

}  // namespace driftfield
