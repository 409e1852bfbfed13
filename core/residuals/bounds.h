// Bounds of the coordinates, outside which values are outliers, and of the features within them.
#pragma once

#include "core/numerics/columns.h"
#include "core/residuals/dataset_sample.h"

namespace driftfield {

// A closed interval for each coordinate.
struct CoordinateBounds {
  Vector lower;
  Vector upper;

  bool Contains(Index coordinate, double value) const {
    return value >= lower[coordinate] && value <= upper[coordinate];
  }
};

// The interval between the tail quantiles, extended on both sides by outlier_bounds_margin times
// its width. Infinite if the values are too few or that width is 0.
Range ComputeQuantileBounds(Vector values);

// The quantile bounds of each non-periodic coordinate. The sites of a unit share theirs.
CoordinateBounds ComputeOutlierBounds(const DatasetSample& sample, const std::vector<Unit>& units);

// Expands each unit's feature range to contain all values within `outlier_bounds`, in one pass over
// `dataset`. Returns the maximum relative growth of a range.
double ExpandFeatureBounds(const Dataset& dataset, const CoordinateBounds& outlier_bounds,
                           SdeIterate& iterate);

// The mean and standard deviation of the inliers or, for a positive `period`, the circular mean.
InputScale EstimateInputScale(const Vector& values, double period);

}  // namespace driftfield
