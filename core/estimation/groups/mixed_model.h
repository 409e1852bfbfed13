// A linear mixed model of p coefficients, for tracks that are nested in groups:
//
//   b_t = mean + e_0 (slopes . regressors_t) + u_group(t) + v_t,
//   u_g ~ N(0, diag(group_variances)),  v_t ~ N(0, diag(track_variances)).
//
// A track's data enter by their log-likelihood, score_t . b_t - b_t' information_t b_t / 2, which
// is exact for a drift that is linear in b.
#pragma once

#include <vector>

#include "driftfield/types.h"

namespace driftfield {

constexpr Index kMaxDepartureColumns = 12;
constexpr Index kTrackRegressorCount = 2;

// These live on the stack, since there are several for each track.
constexpr int kMaxFixedEffects = kMaxDepartureColumns + kTrackRegressorCount;
using SmallVector = Eigen::Matrix<double, Eigen::Dynamic, 1, 0, kMaxFixedEffects, 1>;
using SmallMatrix =
    Eigen::Matrix<double, Eigen::Dynamic, Eigen::Dynamic, 0, kMaxFixedEffects, kMaxFixedEffects>;

// The likelihoods of n tracks or groups.
struct QuadraticLikelihoods {
  Rows informations;  // n x p^2.
  Rows scores;        // n x p.

  QuadraticLikelihoods(Index count, Index p)
      : informations(Rows::Zero(count, p * p)), scores(Rows::Zero(count, p)) {}

  Index size() const { return scores.rows(); }
  Index width() const { return scores.cols(); }
  auto information(Index i) { return informations.row(i).reshaped(width(), width()); }
  SmallMatrix GetInformation(Index i) const {
    return Eigen::Map<const Matrix>(&informations(i, 0), width(), width());
  }
  SmallVector GetScore(Index i) const { return scores.row(i).transpose(); }
};

// loadings . mean = value, up to an error of that variance, whatever the tracks' offsets are.
struct OffsetFreeMoment {
  SmallVector loadings;  // Empty if there is none.
  double value = 0;
  double variance = 0;
};

struct MixedModelData {
  QuadraticLikelihoods tracks;  // In a basis in which their mean information is the identity.
  const std::vector<int>& track_groups;
  Index group_count = 0;
  // tracks x 2. The first column sums to 0 in each group, and the second is constant in each. A
  // column of zeros is unused.
  Matrix regressors;
  // For each track, E[w^2] / E[w]^2 of the weight w = 1 / D in its likelihood, which is estimated.
  Vector weight_dispersions;
  // If the offsets depend on the regressors, short tracks fit nearly as well with smaller offsets
  // and a weaker restoring force. The likelihood is then unreliable, and `mean` satisfies this
  // instead.
  OffsetFreeMoment moment;

  bool has_replicates() const { return tracks.size() > group_count; }
};

struct VarianceComponents {
  SmallVector group_variances;
  SmallVector track_variances;  // Zero if no group has two tracks.
};

// The posterior under a flat prior on `mean` and `slopes`.
struct MixedModelFit {
  VarianceComponents variances;
  bool has_converged = false;
  SmallVector mean;
  SmallMatrix mean_covariance;
  Eigen::Vector2d slopes;

  Vector group_regressors;  // The second regressor.
  // The first regressor is centered on each group's own tracks, so the group's constant includes
  // the sampling error of that center. This is its variance.
  Vector sampling_variances;
  Rows group_departures;       // groups x p: u_g and the second regressor's part.
  Rows departure_covariances;  // groups x p^2: of those.
  Rows total_covariances;      // groups x p^2: of those plus `mean`.

  Rows track_departures;  // tracks x p: b_t - mean.
  // trace(information_t Cov(b_t)): the degrees of freedom that each track's data spend on b_t.
  Vector track_degrees_of_freedom;
  // The likelihoods of b_t - v_t, less the first regressor's part, with v_t integrated out.
  QuadraticLikelihoods marginal_tracks{0, 0};
};

// Takes some steps toward the restricted maximum-likelihood variances, from `start` unless that is
// empty.
MixedModelFit FitMixedModel(MixedModelData data, VarianceComponents start);

}  // namespace driftfield
