// Finds the terms that are worth a column in the filter's regression.
//
// A substep's drift score, over its weight, is a local estimate of the drift's error there. The
// first-order search runs on those estimates. They ignore the filter's memory, so they only
// nominate terms, and the exact equations decide.
#pragma once

#include <functional>

#include "core/estimation/state_space/filter_pass.h"
#include "core/regression/sparse_regression.h"

namespace driftfield {

// Replaces each output's candidate terms, and keeps its drift. `statistics` must have samples, and
// be those of the iterate's present terms.
void ProposeTerms(const FilterStatistics& statistics, SearchMode search_mode,
                  const std::function<void()>& checkpoint, StateSpaceIterate& iterate);

}  // namespace driftfield
