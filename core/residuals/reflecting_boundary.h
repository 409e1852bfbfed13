// Detects reflecting boundaries: edges of the density that are sharper than one step's noise.
#pragma once

#include <vector>

#include "core/residuals/dataset_sample.h"

namespace driftfield {

// The lower and the upper boundary of `coordinate`, where they exist. `values` and `increments` are
// those of its sampled steps, at all sites of its unit.
std::vector<ExclusionInterval> DetectReflectingBoundaries(const Dataset& dataset, int coordinate,
                                                          const Eigen::ArrayXd& values,
                                                          const Eigen::ArrayXd& increments);

}  // namespace driftfield
