// Tests on the residual moments of one output. OutputDiagnostics defines their statistics.
#pragma once

#include "core/numerics/significance.h"
#include "core/residuals/residual_moments.h"
#include "driftfield/options.h"

namespace driftfield {

// Whether the residuals are only the smooth approximation error of the fit, as for an ODE. Tests
// that assume noise then do not apply.
bool IsNoiseless(const ResidualMoments& moments);

// False if the residuals are noiseless, or so small that rounding could correlate them.
bool HasTestableAutocorrelation(const ResidualMoments& moments);

TestResult TestMeasurementFraction(const ResidualMoments& moments);

// `discretization_autocorrelation` is the largest that the truncation error could cause.
TestResult TestLag1Autocorrelation(const ResidualMoments& moments,
                                   double discretization_autocorrelation);

TestResult TestLongRunVariance(const ResidualMoments& moments);

// Whether successive values of a coordinate with that `standard_deviation` are nearly independent.
// Any sufficiently fast mean reversion then fits the data.
TestResult TestDecorrelation(const ResidualMoments& moments, double standard_deviation);

// `measurement_variance` is subtracted from the increments. `settings` gives the discretization.
TestResult TestIncrementSize(const ResidualMoments& moments, double standard_deviation,
                             double measurement_variance, const ResidualSettings& settings);

// Whether a step of the median length under `mean_diffusion` varies far more than the data do.
TestResult TestExcessDiffusion(const ResidualMoments& moments, double mean_diffusion,
                               const ResidualSettings& settings);

TestResult TestVolatilityClustering(const ResidualMoments& moments);

TestResult TestCrossSiteVariance(const ResidualMoments& moments);

// The |coefficient| / standard error at which a term of one of the system's equations is reported.
double ComputeTermZScoreThreshold(const System& system);

}  // namespace driftfield
