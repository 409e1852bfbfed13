// Compiles sums of terms into a Field, which is faster to evaluate.
#pragma once

#include <vector>

#include "core/basis/field.h"
#include "core/basis/term.h"

namespace driftfield {

constexpr double kSplineTolerance = 1e-6;  // As a fraction of a spline's range of values.

// `outputs` has one expansion for each output. All terms of one feature become one spline, which
// meets `tolerance` from `feature_min` to `feature_max` and extends 75% of that range beyond
// each end.
Field CompileField(const std::vector<Expansion>& outputs, const Vector& feature_min,
                   const Vector& feature_max, double tolerance = kSplineTolerance);

}  // namespace driftfield
