// Score tests of the hypothesis that the drift is linear and the diffusion constant. They need no
// fit, since the increments of such a system are linear in the state at any time step.
#pragma once

#include "core/residuals/dataset_sample.h"

namespace driftfield {

// Whether no test rejects that hypothesis. False for a dataset with angles or a declared structure.
bool IsConsistentWithLinearModel(const DatasetSample& sample, const Progress& progress);

}  // namespace driftfield
