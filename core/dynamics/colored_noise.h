// Exact samples of a model's colored noise, for paths that advance together.
#pragma once

#include "core/model/model_data.h"

namespace driftfield {

// Advances d eta = -eta dt / tau + sqrt(2 variance / tau) dW by `step`, and sets `integrals` to the
// integral of eta over it. The two are jointly Gaussian, so a step of any length is exact.
// All matrices are paths x d; the normals are independent and standard.
void AdvanceColoredNoise(const ColoredNoise& noise, double step, MatrixView first_normals,
                         MatrixView second_normals, MatrixSpan values, MatrixSpan integrals);

// The shortest correlation time of a coordinate that has colored noise. Infinite if none has.
double GetMinCorrelationTime(const ColoredNoise& noise);

// The inverse of the time in which the colored noise moves coordinate `index` by `distance`: it
// acts as a velocity sqrt(variance) below tau, and as a diffusion variance * tau above.
double ComputeColoredCrossingRate(const ColoredNoise& noise, Index index, double distance);

}  // namespace driftfield
