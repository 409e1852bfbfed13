// The filter's storage, and the operations on single lanes of it.
#pragma once

#include "core/filtering/kalman_filter.h"

namespace driftfield {

struct GaussianState {
  BatchArray mean;        // n x 1.
  BatchArray covariance;  // n x n.
};

// One substep's linearization, with n = the state's size and r = the input count.
struct Linearization {
  Batch transition;  // n x n: Phi.
  Batch forcing;     // n x d: the mean's derivative by a constant added to V.
  Batch midpoint;    // (r + k) x 1: the inputs, and then the covariates.
  Batch spread;      // r x r: the lower Cholesky factor of the covariance at the midpoint.
  Batch diffusion;   // d x 1.
};

FilterRun AllocateFilterRun(const StateLayout& layout, const LaneGroup& group, bool keeps_states);

// Before a segment's first substep, so an exposure's running mean is zero.
GaussianState MakePriorState(const StateSpaceModel& model, const LaneGroup& group);

// Returns a lane to the prior after a substep, and makes it independent of the states before.
void ResetLane(const StateLayout& layout, const GaussianState& prior, Index lane,
               const Linearization& linearization, GaussianState& state);

// Applies the initial states of `options` to the lanes whose first row ends `tick`.
void SetInitialStates(const LaneGroup& group, const FilterOptions& options, Index tick,
                      GaussianState& state);

}  // namespace driftfield
