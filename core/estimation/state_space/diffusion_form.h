// How each diffusion depends on the state, from the squares of the filter's innovations.
#pragma once

#include <functional>

#include "core/estimation/state_space/filter_pass.h"
#include "core/regression/sparse_regression.h"

namespace driftfield {

// One Fisher-scoring step for the form of each log D. The level of D is a noise parameter, so
// the mean squared innovation stays as it is. Under SearchMode::kRefit a constant D stays so, and
// without `allows_autocorrelation` so does one whose innovations are smooth, since a drift not yet
// learnt would pass for its form. Returns the step's chi-square.
double UpdateDiffusionForms(const FilterStatistics& statistics, SearchMode search_mode,
                            bool allows_autocorrelation, const std::function<void()>& checkpoint,
                            StateSpaceIterate& iterate);

}  // namespace driftfield
