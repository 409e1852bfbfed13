// Generalized least squares for a system that is one unit: it solves
//   sum over steps of terms(z)' D(z)^-1 residual x time step / 2 = the prior's gradient
// for all outputs together, with the full matrix D.
#pragma once

#include "core/estimation/fit_state.h"

namespace driftfield {

// Starts from the outputs' separate regressions, and selects among their terms and the polynomials.
// Replaces the drift and `state.drift`, unless the joint residuals show a lack of fit. Always sets
// UnitState::joint_drift, which includes the samples of `context.previous`.
void FitDriftJointly(const IterationContext& context, const DiffusionMatrix& matrix,
                     FitState& state);

// The correlation that the mean of the samples' precisions implies.
Matrix ComputeImpliedCorrelation(const JointSamples& samples);

}  // namespace driftfield
