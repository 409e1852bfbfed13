// The default method for a system with groups. docs/groups.md has the formulas.
#pragma once

#include <memory>
#include <vector>

#include "core/estimation/auto_estimator.h"
#include "core/model/group_laws.h"

namespace driftfield {

// Throws Error if the system has groups, and asks for something that excludes them.
void CheckGroupOptions(const System& system, const FitOptions& options);

struct GroupEstimate {
  AutoEstimate shared;
  GroupAnalysis analysis;
  std::vector<CoordinateDepartures> departures;
  // A view of the fit's dataset, whose residuals allow for each track's departure.
  std::shared_ptr<const Dataset> adjusted_rows;
};

// Alternates the first-order estimator, for the shared law, with the fit of the departures.
GroupEstimate EstimateWithGroups(const Dataset& dataset, const Progress& progress);

}  // namespace driftfield
