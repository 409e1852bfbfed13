// Runs a fitted model's Kalman filter along tracks: forecasts, held-out likelihoods and denoised
// states. Works on any model without a declared structure. Each function checks its arguments
// before any work, and throws Error.
#pragma once

#include <cstdint>
#include <span>
#include <string>

#include "driftfield/model.h"
#include "driftfield/types.h"

namespace driftfield {

// Tracks, one after another. Below, d is the dimension of Description::GetObservedSystem().
struct TrackTable {
  RowsView values;                // n x column_count() of the observed system. NaN where missing.
  std::span<const double> times;  // n, increasing within each track.
  std::span<const std::int64_t> track_lengths;     // The rows in each track. They add up to n.
  std::span<const std::string> track_groups = {};  // For a model with groups: each track's label.
};

// The predictive distribution of each row's observation, measurement error included.
struct Prediction {
  Rows mean;              // n x d.
  Rows sd;                // n x d.
  Vector log_likelihood;  // n: the log density of the values that a row holds. NaN if it has none.
};

// The state at each row, given the whole track. A second-order model's includes the velocities.
struct Smoothing {
  Rows states;           // n x Model::dimension().
  Rows standard_errors;  // n x Model::dimension().
};

// Predicts each row from the values of its track up to `lead` rows earlier. `lead` is at least 1.
Prediction Predict(const Model& model, const TrackTable& tracks, int lead = 1,
                   const Progress& progress = {});

Smoothing Smooth(const Model& model, const TrackTable& tracks, const Progress& progress = {});

}  // namespace driftfield
