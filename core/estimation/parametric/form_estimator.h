// Fits the caller's own equations by maximum likelihood. docs/equations.md describes it.
#pragma once

#include "core/estimation/state_space/state_space_estimator.h"

namespace driftfield {

// `options.form` must not be empty. Throws Error if the data do not determine its parameters.
StateSpaceEstimate EstimateGivenForm(const Dataset& dataset, const FitOptions& options,
                                     const Progress& progress);

}  // namespace driftfield
