// The states behind a dataset's rows, for the parts of a model that are fitted to states.
#pragma once

#include <memory>

#include "core/estimation/state_space/row_source.h"
#include "core/estimation/state_space/state_space_iterate.h"

namespace driftfield {

// Of a bounded sample of the rows, with the coordinates of `system`.
struct SmoothedRows {
  // Each smoothed value is moved by about its standard error, so that the rows spread as the true
  // states do.
  std::unique_ptr<Dataset> states;
  // The same, with the observed positions where there are any.
  std::unique_ptr<Dataset> observed_states;
};

// `system` is the model's, velocities included.
SmoothedRows SmoothDataset(const System& system, const Dataset& dataset,
                           const StateSpaceIterate& iterate, const Progress& progress);

// A source whose bounds on values follow from the iterate's range, with its clipped ranges.
RowSource MakeRowSource(const Dataset& dataset, const StateSpaceIterate& iterate);

// Widens the features' ranges to hold the states of a sample of the source's rows.
void WidenFeatureRanges(const RowSource& source, const Progress& progress,
                        StateSpaceIterate& iterate);

}  // namespace driftfield
