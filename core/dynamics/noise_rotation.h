// How fast the noise turns the directions in which it acts.
#pragma once

#include "core/model/field_evaluator.h"

namespace driftfield {

// At each probe, the mean of |L^-1 dD L^-T|^2 per unit of time, where D = L L' and dD is the change
// that the noise causes. A step must be short against it, or noise along a curve leaks across it.
// The evaluator must have a state-dependent correlation.
Vector EstimateNoiseRotationRates(FieldEvaluator& evaluator, const Matrix& probes);

}  // namespace driftfield
