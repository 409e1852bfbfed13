// Nonlinear least squares for a few parameters.
#pragma once

#include <functional>

#include "driftfield/types.h"

namespace driftfield {

struct LeastSquaresPoint {
  Vector parameters;
  double sum_of_squares = 0;
};

// Returns no residuals for parameters that are not allowed.
using ResidualFunction = std::function<Vector(const Vector&)>;

// Infinite for parameters that are not allowed.
LeastSquaresPoint EvaluateSquares(const ResidualFunction& compute_residuals, Vector parameters);

// Levenberg-Marquardt with forward differences. `scales` are the parameters' typical changes. The
// residuals have unit variance, so it stops at a gain that is small beside 1.
LeastSquaresPoint MinimizeSquares(const ResidualFunction& compute_residuals, Vector start,
                                  const Vector& scales, int max_iteration_count);

// R with R' R = gram^-1, for a positive semi-definite `gram`. A direction that it does not
// determine gets a variance of over 1e12 times that of its columns alone.
Matrix FactorInverseGram(const Matrix& gram);

}  // namespace driftfield
