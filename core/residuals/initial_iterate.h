// The iterate from which a fit starts.
#pragma once

#include <vector>

#include "core/residuals/dataset_sample.h"

namespace driftfield {

// Zero drift, and the constant diffusion that explains all increments, on inputs standardized by
// `sample`. `units` need only their sites. Throws if a unit has no step.
SdeIterate MakeInitialIterate(const DatasetSample& sample, std::vector<Unit> units);

}  // namespace driftfield
