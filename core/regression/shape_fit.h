// Nonlinear least squares for the parameters of ridge functions ("shapes").
#pragma once

#include <vector>

#include "core/regression/residual_projection.h"

namespace driftfield {

struct FittedShapes {
  std::vector<Term> shapes;
  Vector standard_errors;  // Of all their parameters, in order.
  double gain = 0;         // The increase of the penalized log likelihood.
};

// Levenberg-Marquardt on the parameters of all `shapes` together. Their amplitudes and the
// coefficients of the projection's model are solved exactly at each step (variable projection).
FittedShapes FitShapes(const DesignMatrix& design, const ResidualProjection& projection,
                       std::vector<Term> shapes, int max_step_count);

// Fits the direction of `shape` in the span of `features`, and then removes the features whose
// weights are not significant.
Term FitDirection(const DesignMatrix& design, const ResidualProjection& projection,
                  const Term& shape, const std::vector<int>& features);

}  // namespace driftfield
