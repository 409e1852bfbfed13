// The default method's estimator for data with a hidden state or a measurement model.
// docs/state-space.md describes it.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "core/data/dataset.h"
#include "core/estimation/estimate.h"
#include "core/estimation/state_space/filter_iteration.h"

namespace driftfield {

struct StateSpaceEstimate {
  Estimate estimate;
  StateSpaceIterate iterate;
  // It found a hidden state, an exposure, or measurement noise beyond doubt.
  bool differs_from_first_order = false;
  // Describes a hidden state that has clearly more evidence but was not selected. Otherwise empty.
  std::string hidden_state_warning;
};

// Adds `warning`, unless it is empty, to the `memory` verdict, which it creates if necessary.
void AddHiddenStateWarning(const std::string& warning, std::vector<Verdict>& verdicts);

// Turns the finished fit into another one of the same rows, which is then the result.
using RefitFunction = std::function<FilterFit(const FilterProblem&, FilterFit)>;

// `options` restrict the hypotheses. Throws Error if the data suit none of them.
StateSpaceEstimate EstimateStateSpace(const Dataset& dataset, const FitOptions& options,
                                      const Progress& progress, const RefitFunction& refit = {});

// Adds rows to a fit, with its hypothesis, its candidate terms and the form of its diffusion, at a
// cost that does not depend on the rows before.
StateSpaceEstimate ExtendStateSpace(StateSpaceEstimate previous, const Dataset& dataset,
                                    const Progress& progress);

}  // namespace driftfield
