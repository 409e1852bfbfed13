// The derivative at the first of four consecutive rows, from the cubic through them.
#pragma once

#include <array>

#include "driftfield/types.h"

namespace driftfield {

// For equal time steps h, the derivative is (-11 x0 + 18 x1 - 9 x2 + 2 x3) / (6 h).
struct ForwardStencil {
  ForwardStencil(double first, double second, double third) : time_steps{first, second, third} {
    // Newton's form: f[0,1] - t1 f[0,1,2] + t1 t2 f[0,1,2,3], for rows at times 0, t1, t2 and t3.
    const double t2 = first + second;
    const double t3 = t2 + third;
    const double leading = first / t2 + first / t3;
    const double trailing = first / t3 * (t2 / (second + third));
    weights = {(1 + leading) / first, -(leading + trailing) / second, trailing / third};
    precision = 1 / (weights[0] * weights[0] * first + weights[1] * weights[1] * second +
                     weights[2] * weights[2] * third);
  }

  // The four values are x[0], x[stride], x[2 stride] and x[3 stride].
  double Differentiate(const double* x, Index stride) const {
    double derivative = 0;
    for (Index k = 0; k < 3; ++k) derivative += weights[k] * (x[(k + 1) * stride] - x[k * stride]);
    return derivative;
  }

  std::array<double, 3> time_steps;
  std::array<double, 3> weights;  // Of the three increments.
  double precision;               // 2 D over the variance of the derivative.
};

}  // namespace driftfield
