#include "core/diagnostics/moment_tests.h"

#include <algorithm>
#include <cmath>

#include "core/residuals/thresholds.h"

namespace driftfield {
bool IsNoiseless(const ResidualMoments& moments) {
  return moments.ComputeUnexplainedVarianceFraction() <
             kThresholds.noiseless_max_unexplained_fraction &&
         moments.ComputeLag1Autocorrelation().value >
             kThresholds.noise_dominated_max_autocorrelation;
}

bool HasTestableAutocorrelation(const ResidualMoments& moments) {
  return !IsNoiseless(moments) && moments.ComputeUnexplainedVarianceFraction() >=
                                      kThresholds.autocorrelation_min_unexplained_fraction;
}

TestResult TestMeasurementFraction(const ResidualMoments& moments) {
  return {1 - moments.ComputeProcessVarianceFraction(), kThresholds.dominant_measurement_fraction,
          moments.count()};
}

TestResult TestLag1Autocorrelation(const ResidualMoments& moments,
                                   double discretization_autocorrelation) {
  const TestStatistic lag1 = moments.ComputeLag1Autocorrelation();
  const bool is_large = lag1.value > kThresholds.large_lag1_autocorrelation;
  if (!(lag1.z_score > (is_large ? kThresholds.large_lag1_z_score : kThresholds.lag1_z_score)))
    return {};
  return {lag1.value, kThresholds.lag1_autocorrelation + discretization_autocorrelation,
          moments.count()};
}

TestResult TestLongRunVariance(const ResidualMoments& moments) {
  const TestStatistic ratio = moments.ComputeLongRunVarianceRatio();
  if (!(ratio.z_score >= kThresholds.long_run_z_score)) return {};
  return {ratio.value, kThresholds.long_run_variance_ratio, moments.count()};
}

TestResult TestDecorrelation(const ResidualMoments& moments, double standard_deviation) {
  if (moments.count() < kThresholds.moments_min_step_count) return {};
  // E (x1 - x0)^2 = 2 variance (1 - autocorrelation).
  return {moments.ComputeMeanSquaredIncrement() / (2 * standard_deviation * standard_deviation),
          1 - kThresholds.decorrelated_max_autocorrelation - 1 / std::sqrt(moments.count()),
          moments.count()};
}

TestResult TestIncrementSize(const ResidualMoments& moments, double standard_deviation,
                             double measurement_variance, const ResidualSettings& settings) {
  const double margin = 1 + kThresholds.coarse_sampling_margin / std::sqrt(moments.count() + 1);
  const bool is_fast =
      settings.max_rate * settings.median_time_step > kThresholds.coarse_rate_times_step * margin;
  const double threshold = settings.uses_trapezoid ? kThresholds.coarse_trapezoid_increment
                           : is_fast               ? kThresholds.coarse_fast_increment
                                                   : kThresholds.coarse_increment * margin;
  const double mean_square = moments.ComputeMeanSquaredIncrement() - 2 * measurement_variance;
  return {std::sqrt(std::max(mean_square, 0.0)) / standard_deviation, threshold, moments.count()};
}

TestResult TestExcessDiffusion(const ResidualMoments& moments, double mean_diffusion,
                               const ResidualSettings& settings) {
  // A unit's snapshots record no increments.
  if (moments.count() < kThresholds.moments_min_step_count ||
      moments.ComputeMeanSquaredIncrement() == 0)
    return {};
  // Mean reversion limits the variance of a long step.
  const double variance =
      2 * mean_diffusion * settings.median_time_step / (1 + settings.rate_times_step());
  return {variance / moments.ComputeMeanSquaredIncrement(), kThresholds.poor_fit_diffusion_ratio,
          moments.count()};
}

TestResult TestVolatilityClustering(const ResidualMoments& moments) {
  if (moments.ComputeLag1Autocorrelation().value > kThresholds.volatility_max_autocorrelation)
    return {};
  return {moments.ComputeVolatilityClusteringRatio(), kThresholds.volatility_clustering_ratio,
          moments.count()};
}

TestResult TestCrossSiteVariance(const ResidualMoments& moments) {
  return {moments.ComputeCrossSiteVarianceRatio(), kThresholds.cross_site_min_variance_ratio,
          moments.count()};
}

double ComputeTermZScoreThreshold(const System& system) {
  // Above 3 coordinates, a Bonferroni correction for the (d / 3)^2 times as many pairs.
  const auto d = static_cast<double>(system.structure.empty() ? system.dimension() : 1);
  return std::sqrt(kThresholds.term_z_score * kThresholds.term_z_score +
                   4 * std::log(std::max(d / 3, 1.0)));
}

}  // namespace driftfield
