#include "core/residuals/measurement_noise_estimation.h"

#include <algorithm>
#include <cmath>

#include "core/residuals/thresholds.h"

namespace driftfield {
namespace {

// The pole that whitens the sum of process and measurement noise (an MA(1) process), capped so that
// the filter's time constant is short against the drift's.
double ComputeFilterPole(const ResidualSettings& settings, double measurement_variance,
                         double diffusion) {
  constexpr double kMaxTimeConstant = 9;  // Steps.
  if (measurement_variance == 0) return 0;
  const double ratio = 2 * diffusion * settings.median_time_step / measurement_variance;
  const double whitening_pole = 1 / (1 + ratio / 2 + std::sqrt(ratio + ratio * ratio / 4));
  const double time_constant =
      std::min(kMaxTimeConstant, kThresholds.measurement_max_rate_times_filter_time /
                                     (settings.rate_times_step() + 1e-9));
  return std::min(whitening_pole, time_constant / (1 + time_constant));
}

}  // namespace

MeasurementNoiseUpdate EstimateMeasurementNoise(SdeIterate iterate, const StateSample& sample,
                                                const PassStatistics& statistics,
                                                bool is_drift_stable) {
  ResidualSettings& settings = iterate.estimator_state.settings;
  const bool had_noise = settings.has_measurement_noise();
  const double min_correlation = is_drift_stable || had_noise
                                     ? ComputeMinDetectableCorrelation(settings)
                                     : kThresholds.measurement_early_min_autocorrelation;
  // Beyond a few outputs, this keeps the probability of a false detection in any of them constant.
  double output_count = 0;
  for (const UnitStatistics& unit : statistics.units)
    output_count += static_cast<double>(unit.moments.size());
  const double z_score = std::sqrt(std::pow(had_noise ? kThresholds.measurement_retention_z_score
                                                      : kThresholds.measurement_detection_z_score,
                                            2) +
                                   2 * std::log(std::max(output_count / 3, 1.0)));
  const bool has_noise = HasAnyOutput(statistics, [&](const ResidualMoments& moments) {
    return moments.HasNegativeLag1Autocorrelation(min_correlation, z_score);
  });
  for (std::size_t u = 0; u < iterate.units.size(); ++u) {
    Unit& unit = iterate.units[u];
    for (Index k = 0; k < std::ssize(statistics.units[u].moments); ++k) {
      const ResidualMoments& moments = statistics.units[u].moments[k];
      const int coordinate = unit.sites.front().outputs[k];
      double variance = has_noise && moments.HasNegativeLag1Autocorrelation(
                                         min_correlation, kThresholds.measurement_output_z_score)
                            ? std::max(moments.EstimateMeasurementVariance(), 0.0)
                            : 0;
      // The process fraction of an increment's variance is 1 + 2 x the lag-1 autocorrelation. The
      // lower limit is its standard error.
      const double autocorrelation = moments.ComputeLag1Autocorrelation().value;
      const double process_fraction =
          std::max(1 + 2 * autocorrelation, std::min(2 / std::sqrt(moments.count() + 1), 0.3));
      // The form of the noise is decided at its detection, while D still includes all of it.
      const bool is_proportional =
          variance > 0 && (had_noise ? settings.measurement_variance_per_diffusion[coordinate] > 0
                                     : moments.IsMeasurementVarianceProportional());
      const double variance_per_diffusion =
          is_proportional ? -2 * autocorrelation * settings.median_time_step / process_fraction : 0;
      double diffusion = sample.diffusion.col(coordinate).mean();
      if (!had_noise && variance > 0) {
        unit.log_diffusion.coefficients(0, k) += std::log(process_fraction);
        diffusion *= process_fraction;
      }
      if (is_proportional) variance = variance_per_diffusion * diffusion;
      for (const Site& site : unit.sites) {
        settings.measurement_variance[site.outputs[k]] = variance;
        settings.measurement_variance_per_diffusion[site.outputs[k]] = variance_per_diffusion;
        settings.filter_pole[site.outputs[k]] = ComputeFilterPole(settings, variance, diffusion);
      }
    }
  }
  return {std::move(iterate), has_noise != had_noise};
}

double ComputeMinDetectableCorrelation(const ResidualSettings& settings) {
  const double rate_times_step = settings.rate_times_step();
  return 0.002 + std::min(0.1 * rate_times_step * rate_times_step, 0.03);
}

}  // namespace driftfield
