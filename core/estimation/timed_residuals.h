// The residuals of a fit's first rows, with their times.
#pragma once

#include <vector>

#include "core/data/dataset.h"
#include "core/diagnostics/time_dependence.h"
#include "core/estimation/state_space/state_space_iterate.h"
#include "core/residuals/sde_iterate.h"

namespace driftfield {

// One entry for each coordinate. A track without times starts at 0.
std::vector<TimedResiduals> CollectTimedResiduals(const Dataset& complete_rows,
                                                  const SdeIterate& iterate);
std::vector<TimedResiduals> CollectTimedResiduals(const Dataset& dataset,
                                                  const StateSpaceIterate& iterate);

}  // namespace driftfield
