// The default estimator. docs/method.md describes it.
#pragma once

#include <vector>

#include "core/data/dataset.h"
#include "core/estimation/estimate.h"
#include "core/residuals/estimator_state.h"

namespace driftfield {

struct AutoEstimate {
  Estimate estimate;
  EstimatorState state;
};

AutoEstimate EstimateAuto(const Dataset& dataset, const Progress& progress);

// With a linear drift and a constant diffusion.
AutoEstimate EstimateLinear(const Dataset& dataset, const Progress& progress);

// The estimate from the data of `previous` and `dataset` together, at a cost that does not depend
// on the size of the former.
AutoEstimate ExtendAuto(AutoEstimate previous, const Dataset& dataset, const Progress& progress);

}  // namespace driftfield
