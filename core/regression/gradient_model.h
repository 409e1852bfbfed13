// A gradient drift, V_i = -D_i dU/dx_i, as in equilibrium. All outputs then estimate the one
// potential U.
#pragma once

#include <functional>
#include <vector>

#include "core/regression/sparse_regression.h"

namespace driftfield {

// Output i belongs to feature i, and has the samples of `outputs[i]`. `mobilities[i]` is D_i over
// the feature's scale. Replaces the means and uncertainties in `results` if a kernel potential plus
// a linear field has a higher score than their sum.
void FitGradientModel(const std::vector<RegressionState>& outputs, const Vector& mobilities,
                      const Prior& prior, const std::function<void()>& checkpoint,
                      std::vector<RegressionResult>& results);

}  // namespace driftfield
