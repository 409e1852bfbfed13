// The errors of a fitted diffusion and of the other noise parameters, for both estimators.
#pragma once

#include "core/estimation/estimate.h"
#include "core/estimation/fit_state.h"
#include "core/estimation/state_space/filter_iteration.h"

namespace driftfield {

// For one output of the first-order estimator. Sets the noise's standard errors in `equation`, and
// returns the error of log D.
Uncertainty SetNoiseErrors(const FitState& state, std::size_t unit_index, std::size_t output,
                           Equation& equation);

// Sets the same in all equations of a filter's `estimate`, and its unit's `diffusion_uncertainty`.
// `states` is the distribution over which D is averaged.
void SetFilterNoiseErrors(const FilterFit& fit, const BinnedSamples& states, Estimate& estimate);

// The standard error of the weighted mean of `diffusion` over `states`, relative to that mean.
double ComputeRelativeDiffusionError(const Uncertainty& log_diffusion, const BinnedSamples& states,
                                     const Vector& diffusion);

}  // namespace driftfield
