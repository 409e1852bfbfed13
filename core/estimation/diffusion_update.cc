#include "core/estimation/diffusion_update.h"

#include <algorithm>
#include <cmath>

#include "core/residuals/thresholds.h"

namespace driftfield {
namespace {

constexpr int kLogDiffusionPartitionDepth = 9;

// Samples of log D: the old log D, plus a linearized log of the observed over the predicted D.
BinnedSamples BuildLogDiffusionSamples(const DiffusionStatistics& statistics) {
  const ResidualMoments& moments = statistics.moments;
  const double process_fraction = moments.ComputeProcessVarianceFraction();
  // If measurement noise dominates, a D that is not significantly different from 0 stays at its
  // detection limit of 2 standard errors.
  const double min_ratio =
      process_fraction < kThresholds.dominant_process_variance_fraction
          ? std::clamp(2 / (process_fraction * std::sqrt(moments.count() + 1)), 0.1, 1.0)
          : 1e-6;
  const double mean_ratio = std::max(moments.ComputeDiffusionRatio(), min_ratio);
  BinnedSamples samples = statistics.variance_samples;
  const Eigen::ArrayXd ratios = (1 + samples.targets.array()) / mean_ratio;
  Eigen::ArrayXd corrections =
      (ratios - ratios.matrix().dot(samples.weights) / samples.weights.sum()).max(-3).min(3);
  if (process_fraction > kThresholds.dominant_process_variance_fraction) {
    // The cube root of a mean of squares is approximately normal (Wilson and Hilferty, 1931).
    const Eigen::ArrayXd log_ratios = ratios.max(1e-3).log();
    corrections = (3 * (log_ratios / 3).exp() - 3).min(log_ratios.abs() + 0.3) +
                  2 / (3 * samples.weights.array().max(1));
  }
  samples.targets =
      statistics.log_diffusion(samples.features).array() + std::log(mean_ratio) + corrections;
  samples.weights *= std::pow(mean_ratio / (1 + (mean_ratio - 1) * process_fraction), 2) /
                     moments.ComputeSquaredResidualVariance();
  return samples;
}

// The drift propagates the noise within a step, so the residual variance depends slightly on the
// state even for a constant D. Up to this total weight, that effect is within 2 standard errors.
double ComputeMaxTotalWeight(double rate_times_step) {
  const double relative_bias = std::min(rate_times_step * rate_times_step / 4, 0.005);
  return 4 / (relative_bias * relative_bias + 1e-300);
}

double ComputeMeanTarget(const BinnedSamples& samples) {
  return samples.weights.dot(samples.targets) / samples.weights.sum();
}

}  // namespace

// The mean of log D depends on the user's units, so the prior applies to the centred targets.
BinnedSamples CentreLogDiffusionSamples(BinnedSamples samples, double rate_times_step) {
  samples.targets.array() -= ComputeMeanTarget(samples);
  samples.weights *= std::min(1.0, ComputeMaxTotalWeight(rate_times_step) / samples.weights.sum());
  return samples;
}

DiffusionUpdate FitDiffusion(const DiffusionStatistics& statistics, const Prior& prior,
                             SearchMode search_mode, const std::function<void()>& checkpoint,
                             RegressionState& state) {
  const double process_fraction = statistics.moments.ComputeProcessVarianceFraction();
  const bool is_append = statistics.has_previous_samples();
  state.samples = statistics.has_new_samples()
                      ? Rebin(ConcatenateSamples(statistics.previous_samples,
                                                 BuildLogDiffusionSamples(statistics)),
                              statistics.log_diffusion, kLogDiffusionPartitionDepth)
                      : statistics.previous_samples;

  const double mean = ComputeMeanTarget(state.samples);
  const BinnedSamples centred =
      CentreLogDiffusionSamples(state.samples, statistics.rate_times_step);
  if (!is_append && process_fraction < kThresholds.identifiable_process_variance_fraction)
    search_mode = SearchMode::kConstant;
  const RegressionResult regression =
      FitSparseRegression(centred, prior, state.candidates, search_mode, checkpoint);
  state.candidates = regression.candidates;
  DiffusionUpdate update{regression.candidates.models.front().size() > 1
                             ? regression.mean
                             : Expansion{{Term{}}, Vector::Zero(1)}};
  update.log_diffusion.coefficients[0] += mean;

  Eigen::ArrayXd changes =
      update.log_diffusion.Evaluate(centred.features) - statistics.log_diffusion(centred.features);
  if (!is_append && process_fraction > kThresholds.dominant_process_variance_fraction) {
    // The cube root is biased for non-Gaussian noise, so the mean square determines the constant.
    const BinnedSamples& variances = statistics.variance_samples;
    const double ratio =
        variances.weights.dot(((1 + variances.targets.array()) * (-changes).exp()).matrix()) /
        variances.weights.sum();
    const double shift = std::log(std::clamp(ratio, 0.3, 3.0));
    update.log_diffusion.coefficients[0] += shift;
    state.samples.targets.array() += shift;
    changes += shift;
  }
  if (process_fraction > 0.999)
    changes -= centred.weights.dot(changes.matrix()) / centred.weights.sum();
  update.change = centred.weights.dot(changes.square().matrix()) / centred.weights.sum();
  return update;
}

}  // namespace driftfield
