// A few sampled states at which the solver examines its iterate.
#pragma once

#include "core/residuals/bounds.h"

namespace driftfield {

// Rows of a DatasetSample.
struct StateSample {
  Matrix states;
  Matrix time_steps;
  Matrix diffusion;                // The diagonal of the iterate's D.
  Matrix covariate_rates;          // n x k: the covariates' changes per unit time.
  double covariate_roughness = 0;  // As in DatasetSample.
};

// At most 256 states within `outlier_bounds`. It is empty if the dataset has only unit snapshots.
StateSample SampleStates(const DatasetSample& sample, const CoordinateBounds& outlier_bounds,
                         const SdeIterate& iterate);

}  // namespace driftfield
