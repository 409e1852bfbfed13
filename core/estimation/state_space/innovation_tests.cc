#include "core/estimation/state_space/innovation_tests.h"

#include <algorithm>
#include <cmath>

namespace driftfield {
namespace {

constexpr double kMinInnovationCount = 20;
constexpr double kMinBatchCount = 12;
constexpr double kMinLongRunZScore = 3;

// The cube root of a chi-square over its degrees of freedom is close to normal.
double ConvertToZScore(double ratio, double degrees_of_freedom) {
  return (std::cbrt(ratio) - 1) * std::sqrt(4.5 * degrees_of_freedom);
}

}  // namespace

WhitenessTest TestWhiteness(const InnovationSums& sums) {
  WhitenessTest test;
  if (sums.count < kMinInnovationCount || !(sums.squares > 0)) return test;
  const Eigen::ArrayXd autocorrelations = sums.lag_products / sums.squares;
  autocorrelations.abs().maxCoeff(&test.strongest_lag);
  test.strongest_autocorrelation = autocorrelations[test.strongest_lag++];
  test.portmanteau_z_score = ConvertToZScore(sums.count * autocorrelations.square().mean(),
                                             static_cast<double>(autocorrelations.size()));
  for (Index level = 0; level < sums.batch_counts.size(); ++level) {
    const double ratio = sums.squared_batch_sums[level] / sums.squares;
    const double z_score = ConvertToZScore(ratio, sums.batch_counts[level]);
    if (sums.batch_counts[level] < kMinBatchCount || z_score < kMinLongRunZScore) continue;
    test.long_run_variance_ratio = std::max(test.long_run_variance_ratio, ratio);
    test.long_run_z_score = std::max(test.long_run_z_score, z_score);
  }
  return test;
}

Vector ComputeVarianceInflations(const FilterStatistics& statistics,
                                 bool includes_autocorrelation) {
  Vector inflations = Vector::Ones(std::ssize(statistics.innovations));
  for (Index j = 0; j < inflations.size(); ++j) {
    const InnovationSums& sums = statistics.innovations[j];
    if (!(sums.squares > 0)) continue;
    // A Gaussian sample's kurtosis has the standard error sqrt(24 / n).
    const double kurtosis = sums.count * sums.fourth_powers / (sums.squares * sums.squares);
    inflations[j] = std::max((kurtosis - 3 * std::sqrt(24 / sums.count)) / 3, 1.0);
    if (includes_autocorrelation) inflations[j] *= TestWhiteness(sums).long_run_variance_ratio;
  }
  return inflations;
}

}  // namespace driftfield
