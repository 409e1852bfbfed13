// Detects limits of the recording, which are no part of the dynamics: a value at which a sensor
// saturates, and an edge beyond which tracks are lost.
//
// Steps that cross such a limit are shortened or missing, which biases the steps that remain. Those
// that start far from it almost never cross it, so selecting steps by their start removes the bias.
#pragma once

#include <vector>

#include "core/residuals/dataset_sample.h"

namespace driftfield {

// The exclusion intervals of `iterate`, with one for each limit that `sample` shows. It replaces a
// reflecting boundary that was detected at the same value. The bound of a count gets an interval
// too.
std::vector<ExclusionInterval> DetectCensoring(const DatasetSample& sample,
                                               const SdeIterate& iterate);

}  // namespace driftfield
