#include "core/estimation/groups/group_comparison.h"

#include <Eigen/Cholesky>
#include <Eigen/LU>
#include <cmath>

#include "core/numerics/f_test.h"

namespace driftfield {
namespace {

// The scores of short tracks are not Gaussian. With this many groups, the data show by how much.
constexpr Index kMinGroupsForEmpiricalVariance = 50;

// The sum of squares of independent scores with variances a, each less its part of their sum, is
// about mean / df times a chi-square with df = mean^2 / half_variance (Satterthwaite, 1946).
struct CenteredSquares {
  void Add(double variance) {
    powers += variance * Eigen::Array3d(1, variance, variance * variance);
  }
  double mean() const { return powers[0] - powers[1] / powers[0]; }
  double half_variance() const {
    return powers[1] - 2 * powers[2] / powers[0] + std::pow(powers[1] / powers[0], 2);
  }

  Eigen::Array3d powers = Eigen::Array3d::Zero();  // The sums of a, a^2 and a^3.
};

}  // namespace

GroupComparison::GroupComparison(const MixedModelFit& fit, const std::vector<int>& track_groups)
    : tracks_(fit.marginal_tracks),
      track_groups_(track_groups),
      track_sums_(fit.group_departures.rows(), tracks_.width()),
      groups_(track_sums_) {
  for (Index t = 0; t < tracks_.size(); ++t) {
    track_sums_.informations.row(track_groups[t]) += tracks_.informations.row(t);
    track_sums_.scores.row(track_groups[t]) += tracks_.scores.row(t);
  }
  track_sum_covariances_.resizeLike(groups_.informations);
  for (Index g = 0; g < groups_.size(); ++g) {
    const SmallMatrix information = track_sums_.GetInformation(g);
    track_sum_covariances_.row(g) = SmallMatrix(information.inverse()).reshaped();
    const SmallVector gain = information.col(0) * fit.sampling_variances[g] /
                             (1 + information(0, 0) * fit.sampling_variances[g]);
    groups_.information(g) = information - gain * information.row(0);
    groups_.scores.row(g) = track_sums_.GetScore(g) - gain * track_sums_.scores(g, 0);
  }
  group_covariances_ = track_sum_covariances_;
  group_covariances_.col(0) += fit.sampling_variances;
  total_information_ =
      Vector(groups_.informations.colwise().sum()).reshaped(tracks_.width(), tracks_.width());
  total_covariance_ = total_information_.inverse();
}

// A score's expected square is its information even in a short track, where an estimate is biased.
// So both ratios sum unnormalized scores.
GroupComparison::VarianceRatio GroupComparison::ComputeWithinGroupRatio(
    const SmallVector& direction) const {
  const Index p = tracks_.width();
  std::vector<Index> track_counts(groups_.size());
  for (const int group : track_groups_) ++track_counts[group];
  std::vector<CenteredSquares> squares(groups_.size());
  double observed = 0, expected = 0;
  for (Index t = 0; t < tracks_.size(); ++t) {
    const int group = track_groups_[t];
    if (track_counts[group] == 1) continue;
    const SmallVector loading = tracks_.GetInformation(t) * direction;
    const SmallVector leverage = track_sum_covariances_.row(group).reshaped(p, p) * loading;
    observed +=
        std::pow(direction.dot(tracks_.GetScore(t)) - leverage.dot(track_sums_.GetScore(group)), 2);
    expected += direction.dot(loading) - leverage.dot(loading);
    squares[group].Add(direction.dot(loading));
  }
  double mean = 0, half_variance = 0;
  for (Index g = 0; g < groups_.size(); ++g) {
    if (track_counts[g] == 1) continue;
    mean += squares[g].mean();
    half_variance += squares[g].half_variance();
  }
  if (!(expected > 0 && observed > 0 && half_variance > 0)) return {1, HUGE_VAL};
  return {observed / expected, std::max(1.0, mean * mean / half_variance)};
}

GroupComparison::VarianceRatio GroupComparison::ComputeBetweenGroupRatio(
    const SmallVector& direction) const {
  const SmallVector common = total_covariance_ * groups_.scores.colwise().sum().transpose();
  CenteredSquares squares;
  Eigen::ArrayXd observed(groups_.size()), expected(groups_.size());
  for (Index g = 0; g < groups_.size(); ++g) {
    const SmallVector loading = groups_.GetInformation(g) * direction;
    observed[g] = std::pow(direction.dot(groups_.GetScore(g)) - loading.dot(common), 2);
    expected[g] = direction.dot(loading) - loading.dot(total_covariance_ * loading);
    squares.Add(direction.dot(loading));
  }
  if (!(expected.sum() > 0 && squares.half_variance() > 0)) return {0, 1};
  const double ratio = observed.sum() / expected.sum();
  double df = std::pow(squares.mean(), 2) / squares.half_variance();
  if (groups_.size() >= kMinGroupsForEmpiricalVariance) {
    // The largest is left out, since one group that truly differs would hide itself.
    const Eigen::ArrayXd deviations = (observed - ratio * expected).square();
    df = std::min(df, 2 * std::pow(observed.sum(), 2) / (deviations.sum() - deviations.maxCoeff()));
  }
  return {ratio, std::max(1.0, df)};
}

std::vector<double> GroupComparison::ComputePValues() const {
  if (groups_.size() == 1) return {};
  const Index p = tracks_.width();
  const SmallMatrix directions =
      total_information_.llt().matrixU().solve(SmallMatrix::Identity(p, p));
  std::vector<double> p_values;
  for (Index j = 0; j < p; ++j) {
    const VarianceRatio between = ComputeBetweenGroupRatio(directions.col(j));
    const VarianceRatio within = ComputeWithinGroupRatio(directions.col(j));
    p_values.push_back(ComputeFTailProbability(
        between.value / within.value, between.degrees_of_freedom, within.degrees_of_freedom));
  }
  return p_values;
}

double GroupComparison::ComputeTrendPValue(const Vector& regressors) const {
  const SmallVector common = total_covariance_ * groups_.scores.colwise().sum().transpose();
  SmallVector loading = SmallVector::Zero(tracks_.width());
  double score = 0, variance = 0;
  for (Index g = 0; g < groups_.size(); ++g) {
    loading += regressors[g] * groups_.GetInformation(g).col(0);
    score += regressors[g] * groups_.scores(g, 0);
    variance += regressors[g] * regressors[g] * groups_.informations(g, 0);
  }
  variance -= loading.dot(total_covariance_ * loading);
  if (!(variance > 0)) return 1;
  return ComputeFTailProbability(std::pow(score - loading.dot(common), 2) / variance, 1, HUGE_VAL);
}

std::vector<GroupComparison::Interval> GroupComparison::ComputeIntervals(
    const SmallVector& contrast) const {
  const VarianceRatio within = ComputeWithinGroupRatio(total_covariance_ * contrast);
  const double critical_value = ComputeStudentCriticalValue(0.05, within.degrees_of_freedom);
  const Index p = tracks_.width();
  Vector values(groups_.size()), variances(groups_.size());
  for (Index g = 0; g < groups_.size(); ++g) {
    const SmallVector weights = group_covariances_.row(g).reshaped(p, p) * contrast;
    values[g] = weights.dot(groups_.GetScore(g));
    variances[g] = within.value * std::abs(weights.dot(contrast));
  }
  std::vector<Interval> intervals;
  for (Index i = 0; i < groups_.size(); ++i) {
    for (Index j = i + 1; j < groups_.size(); ++j)
      intervals.push_back(
          {values[j] - values[i], critical_value * std::sqrt(variances[i] + variances[j])});
  }
  return intervals;
}

}  // namespace driftfield
