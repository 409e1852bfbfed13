// The fixed-point solver: it runs RunIteration through a list of stages until the drift converges.
#pragma once

#include <vector>

#include "core/estimation/iteration.h"
#include "driftfield/description.h"

namespace driftfield {

struct SolverResult {
  FitState state;
  PassPlan plan;  // Of the last pass. It refers to the sample's dataset.
  SolverSummary summary;
};

// Fits the dataset of `sample` from zero drift. `units` need only their sites. If the iteration
// diverges, it starts again with the trapezoid rule.
SolverResult SolveFromScratch(const DatasetSample& sample, std::vector<Unit> units,
                              ModelClass model_class, const Progress& progress);

// SolveFromScratch with PlanScreeningStages. Only the selected terms are meaningful.
SolverResult SolveForScreening(const DatasetSample& sample, std::vector<Unit> units,
                               const Progress& progress);

// Adds the dataset of `sample` to the earlier fit `iterate`.
SolverResult SolveIncrementally(const DatasetSample& sample, SdeIterate iterate,
                                const Progress& progress);

}  // namespace driftfield
