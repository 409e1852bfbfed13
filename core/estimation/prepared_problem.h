// What the data determine before the solver's first iteration.
#pragma once

#include "core/estimation/solver.h"

namespace driftfield {

struct PreparedProblem {
  CoordinateBounds outlier_bounds;
  EstimatorState previous;
  SdeIterate iterate;  // With the dataset's exclusion intervals, feature ranges and step count.
  double range_growth = 0;
};

PreparedProblem PrepareProblem(const DatasetSample& sample, SdeIterate iterate,
                               ModelClass model_class, const Progress& progress);

}  // namespace driftfield
