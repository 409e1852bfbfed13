// The coordinate in which an output's noise is uniform, and the kernel terms that are smooth in it.
#pragma once

#include <optional>
#include <vector>

#include "core/regression/prior.h"

namespace driftfield {

// The NoiseWarp of `feature` that fits `log_diffusions` at `points` best. Nothing unless it
// explains most of their variance, and that variance is large.
std::optional<NoiseWarp> FitNoiseWarp(const Matrix& points, int feature,
                                      const Vector& log_diffusions);

// Gaussian processes on u at several length scales, with a constant amplitude and with that of the
// noise. Where noise grows with the state, the drift tends to grow alike, as a per-capita growth
// rate does. A polynomial would extrapolate from the precise steps at low noise to the others.
std::vector<Term> MakeNoiseScaledKernels(const Matrix& points, const NoiseWarp& warp);

}  // namespace driftfield
