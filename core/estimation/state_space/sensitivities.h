// Turns a filter run into a linear regression for the drift's coefficients theta.
//
// S = d(state mean) / d(theta) follows S <- Phi S + forcing terms(midpoint) over a substep, and
// S <- (I - K H) S at an update, with the gains K held fixed. H S is then the derivative of the
// predicted value. It depends on earlier rows alone, so regressing the innovations on it has no
// bias.
#pragma once

#include "core/estimation/state_space/state_space_iterate.h"
#include "core/filtering/kalman_filter.h"

namespace driftfield {

// With X = [weights H S, extra_columns], returns X' X. `weights` has one d x 1 batch a tick.
// `extra_columns` has one row for each entry of `weights`' storage, in that order.
Matrix ComputeSensitivityGram(const StateSpaceIterate& iterate, const StateLayout& layout,
                              const LaneGroup& group, const FilterRun& run,
                              const BatchArray& weights, const Matrix& extra_columns);

}  // namespace driftfield
