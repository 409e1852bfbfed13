// Histograms and autocorrelations of a bounded sample of the data, for comparison with a
// simulation.
#pragma once

#include <vector>

#include "core/data/dataset.h"
#include "core/model/model_data.h"

namespace driftfield {

// The median time step, from a bounded sample of chunks. Zero if there is no step.
double ComputeMedianTimeStep(const Dataset& dataset);

// Sets the description's `typical_step`, `sample` and `profiles`. The rest of the model must be
// complete. An angle is wrapped to [-period / 2, period / 2) where `signed_angles` is true, and
// otherwise to [0, period).
void ComputeProfiles(const Dataset& dataset, const std::vector<bool>& signed_angles,
                     ModelData& model);

// Adds the residuals to the profiles of the observed coordinates. `dataset` has the observed rows.
void ComputeResidualProfiles(const Dataset& dataset, ModelData& model);

}  // namespace driftfield
