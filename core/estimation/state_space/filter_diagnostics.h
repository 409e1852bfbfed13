// Specification tests on a filter fit's innovations.
#pragma once

#include <optional>
#include <vector>

#include "core/diagnostics/diagnostics.h"
#include "core/estimation/state_space/filter_iteration.h"

namespace driftfield {

// `equations` are those of BuildEstimate. Without the problem's coordinate summaries, as in an
// append, the sampling is not tested.
Diagnostics DiagnoseFilterFit(const System& system, const FilterProblem& problem,
                              const FilterFit& fit, const std::vector<Equation>& equations);

// For each coordinate, whether the problem's rows disagree with the iterate's earlier rows.
std::vector<std::optional<StructuralBreak>> TestBreaksAtAppend(const FilterProblem& problem,
                                                               const StateSpaceIterate& iterate);

}  // namespace driftfield
