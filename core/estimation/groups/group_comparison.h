// Tests and intervals for differences between groups, by an analysis of variance in which the
// tracks are the replicates. The mixed model supplies only the weights: the scale of the errors is
// that of the tracks' residuals about their groups.
#pragma once

#include <vector>

#include "core/estimation/groups/mixed_model.h"

namespace driftfield {

class GroupComparison {
 public:
  // The arguments must outlive it.
  GroupComparison(const MixedModelFit& fit, const std::vector<int>& track_groups);

  // One for each of p uncorrelated directions, against equal coefficients in all groups.
  std::vector<double> ComputePValues() const;

  // Against a constant term that is unrelated to `regressors`, which has one value for each group.
  // It does not allow for variation between tracks.
  double ComputeTrendPValue(const Vector& regressors) const;

  struct Interval {
    double value;
    double half_width;  // At 95%.
  };

  // For contrast . (b_j - b_i), of each pair of groups i < j in lexicographic order.
  std::vector<Interval> ComputeIntervals(const SmallVector& contrast) const;

 private:
  // The observed variance of some residual scores, over the variance that the weights predict.
  struct VarianceRatio {
    double value;
    double degrees_of_freedom;
  };

  VarianceRatio ComputeWithinGroupRatio(const SmallVector& direction) const;
  VarianceRatio ComputeBetweenGroupRatio(const SmallVector& direction) const;

  const QuadraticLikelihoods& tracks_;
  const std::vector<int>& track_groups_;
  QuadraticLikelihoods track_sums_;  // For each group.
  Rows track_sum_covariances_;       // Their inverse informations.
  QuadraticLikelihoods groups_;      // The same two, with MixedModelFit::sampling_variances.
  Rows group_covariances_;
  SmallMatrix total_information_;
  SmallMatrix total_covariance_;
};

}  // namespace driftfield
