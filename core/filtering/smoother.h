// The backward pass over a filter run (the modified Bryson-Frazier smoother), which inverts no
// covariance and so allows exactly observed entries.
#pragma once

#include "core/filtering/kalman_filter.h"

namespace driftfield {

// One batch a tick.
struct SmootherRun {
  BatchArray means;      // n x 1: the state at the tick's end, given the whole segment.
  BatchArray variances;  // n x 1. Only on request.
  // d x 1: the log-likelihood's derivative by a constant added to V during the tick, at fixed
  // gains. It depends on later innovations alone, so its mean is zero given the past.
  BatchArray drift_scores;
};

// `run` must have kept its states.
SmootherRun RunSmoother(const StateLayout& layout, const LaneGroup& group, const FilterRun& run,
                        bool computes_variances);

}  // namespace driftfield
