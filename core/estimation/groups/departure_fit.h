// Estimates the departures of groups and tracks from a given shared law.
#pragma once

#include <optional>
#include <vector>

#include "core/estimation/groups/mixed_model.h"
#include "core/estimation/groups/track_departures.h"

namespace driftfield {

// The mixed model of one function: a coordinate's drift, or its log D.
struct FunctionDepartures {
  MixedModelFit fit;
  // Maps the fit's coefficients to those of the basis. It is upper triangular, and its columns are
  // orthogonal functions over the data, of which the first is the constant.
  SmallMatrix to_basis;
  Eigen::Vector2d regressor_mean_squares = Eigen::Vector2d::Zero();
};

struct DepartureFit {
  std::vector<FunctionDepartures> drift;  // One for each coordinate.
  std::vector<FunctionDepartures> log_diffusion;
  // For each coordinate, the evidence of a restoring force beyond the shared law's, by an equation
  // that the tracks' offsets do not affect.
  Vector restoring_z_scores;
  Vector step_counts;  // Of each track.
  // Without the fits' means, which are corrections to the shared law.
  TrackDepartures tracks;

  // Whether those means are within the noise, so that refitting the shared law would change little.
  bool AreMeansNegligible() const;
};

// `shared` was fitted under the departures `previous`, or under none.
DepartureFit FitDepartures(const Dataset& dataset, const TrackGroups& groups, SdeIterate shared,
                           const TrackDepartures* previous, const std::vector<TrackMotion>& motions,
                           const Progress& progress);

}  // namespace driftfield
