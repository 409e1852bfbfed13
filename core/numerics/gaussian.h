// Gaussian kernels g(x, y) = exp(-|x - y|^2 / eps), with SIMD instructions. One thread each.
#pragma once

#include "driftfield/types.h"

namespace driftfield {

// out(i, j) = g(points.row(i), centres.row(j)). `points` is n x m, `centres` c x m, `out` n x c.
void ComputeGaussianKernels(MatrixView points, MatrixView centres, double eps, MatrixSpan out);

// values <- exp(values), to a relative error under 1e-12.
void ExpInPlace(MatrixSpan values);

}  // namespace driftfield
