// Detects absorbing states, reflecting boundaries and pure-jump coordinates.
#pragma once

#include "core/residuals/dataset_sample.h"

namespace driftfield {

// The settings of `iterate`, with the exclusion intervals that `sample` shows added. Unless the
// iterate is that of an earlier fit, `median_jump_size` is set too.
ResidualSettings DetectNonDiffusiveBehavior(const DatasetSample& sample, const SdeIterate& iterate);

// Whether `value` lies in an exclusion interval of `coordinate`.
bool IsExcluded(const ResidualSettings& settings, int coordinate, double value);

}  // namespace driftfield
