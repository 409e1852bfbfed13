// The evaluation of a field's sums of Gaussians.
#pragma once

#include "core/basis/field.h"

namespace driftfield {

constexpr Index kMaxKernelSumOutputs = 64;

// Adds the value of `sum` at each row of `features` to that row of `out`. Allocates nothing.
void AddKernelSum(const KernelSum& sum, const MatrixView& features, MatrixSpan& out);

}  // namespace driftfield
