// Initializes a diffusion that is a power of a coordinate which spans decades, as for prices. With
// a constant D the largest values would dominate the regression, and the solver would not converge.
#pragma once

#include "core/residuals/bounds.h"

namespace driftfield {

// Moves the origin of each coordinate with a significant power law to the zero of its D. The drift
// usually vanishes there too, and monomials such as x y then do so without a constant term.
SdeIterate ShiftOriginsToDiffusionZeros(const DatasetSample& sample,
                                        const CoordinateBounds& outlier_bounds, SdeIterate iterate);

// Replaces each constant diffusion by its power law, where that is significant.
SdeIterate InitializeDiffusion(const DatasetSample& sample, const CoordinateBounds& outlier_bounds,
                               SdeIterate iterate);

}  // namespace driftfield
