// The covariates as inputs of a state-space iterate, after its positions and velocities.
#pragma once

#include "core/data/dataset.h"
#include "core/estimation/state_space/state_space_iterate.h"

namespace driftfield {

// The parts of StateSpaceIterate that the covariates determine.
struct CovariateInputs {
  InputMap input_map;
  Vector min_features;
  Vector max_features;
  double season_rate = 0;
};

CovariateInputs SummarizeCovariates(const Dataset& dataset);

// `iterate` must have no terms and no sample of states yet.
void AddCovariateInputs(const CovariateInputs& covariates, StateSpaceIterate& iterate);

}  // namespace driftfield
