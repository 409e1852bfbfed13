// Partitions points into compact cells, and fits an ellipsoid to each.
#pragma once

#include <vector>

#include "driftfield/types.h"

namespace driftfield {

// The points x with |whitener (x - centre)| <= 1.
struct Ellipsoid {
  Vector centre;
  Matrix whitener;  // Lower triangular.
};

// Each function takes one point in each row, in coordinates of scale about 1. The result does not
// depend on the order of rows or columns, or on the columns' signs.

// Ellipsoids that contain nearly all of the points' distribution, by decreasing point count.
std::vector<Ellipsoid> FitDensityEllipsoids(const Matrix& points);

// At most `count` ellipsoids that hold every point.
// `noise_ratios` are the noise amplitudes along each axis at `points`, over their typical values.
std::vector<Ellipsoid> FitEnclosingEllipsoids(const Matrix& points, const Matrix& noise_ratios,
                                              Index count);

}  // namespace driftfield
