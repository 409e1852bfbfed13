// A continuous-discrete Gaussian filter, over all lanes of a group at once. It absorbs a row's
// values one at a time, so a row may hold any of them.
#pragma once

#include "core/filtering/schedule.h"

namespace driftfield {

// An innovation beyond this many standard deviations has its variance raised to keep it there, so
// a jump or a glitch has a bounded effect, and the filter stays on the data.
constexpr double kMaxInnovationZScore = 5;

// Sigma points lie this many standard deviations along each column of the covariance's factor,
// which matches a Gaussian's fourth moment. Each has the weight kSigmaWeight.
constexpr double kSigmaRadius = 1.7320508075688772;
constexpr double kSigmaWeight = 0.5 / (kSigmaRadius * kSigmaRadius);

// Each part has one batch a tick. n is the state's size and r the input count.
struct FilterRun {
  // d x 1, each given the row's earlier values. The innovation is 0 where there is no value.
  BatchArray innovations;
  BatchArray variances;
  BatchArray robust_variances;  // As raised for outliers.

  // The rest is kept only on request.
  BatchArray predicted_means, predicted_variances;  // d x 1: of the row, given the earlier rows.
  BatchArray means, covariances;                    // Of the state, after the update.
  BatchArray gains;                                 // n x d.
  BatchArray transitions, forcings, midpoints, spreads, diffusions;  // See Linearization.
};

struct FilterOptions {
  bool keeps_states = false;
  // If not null, these (segments x n and segments x n^2) are the states after each segment's first
  // row. A segment whose mean is NaN starts from the prior.
  const Matrix* initial_means = nullptr;
  const Matrix* initial_covariances = nullptr;
};

FilterRun RunFilter(const StateSpaceModel& model, const LaneGroup& group,
                    const FilterOptions& options = {});

}  // namespace driftfield
