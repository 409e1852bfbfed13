#include "core/residuals/discretization_selection.h"

#include <algorithm>
#include <cmath>

#include "core/numerics/quadrature.h"
#include "core/residuals/discretization_models.h"
#include "core/residuals/jacobian_statistics.h"
#include "core/residuals/thresholds.h"

namespace driftfield {
namespace {

constexpr double kMaxRk4SubstepCount = 6;
// The quadrature passes a polynomial through the rows, which rings where a covariate has kinks.
constexpr double kMaxQuadratureCovariateRoughness = 0.25;

// max_j D_j / scale_j^2: the rate at which diffusion alone moves an input across its own scale.
double ComputeMixingRate(const SdeIterate& iterate, const StateSample& sample) {
  double rate = 0;
  for (const Unit& unit : iterate.units) {
    const Site& site = unit.sites.front();
    for (std::size_t j = 0; j < site.inputs.size() && site.inputs[j] < iterate.dimension(); ++j) {
      const double scale = unit.input_map.inputs[j].scale;
      rate = std::max(rate, sample.diffusion.col(site.inputs[j]).mean() / (scale * scale));
    }
  }
  return rate;
}

// The mean squared errors of the rules of StepMeans, over the variance of a step's noise.
struct TruncationErrors {
  double forward = 0;
  double centred = 0;
};

// Applies the rules to the drift's own noiseless paths from the sampled states.
TruncationErrors MeasureTruncationErrors(const SdeIterate& iterate, const StateSample& sample,
                                         double max_time_step, int rk4_substep_count) {
  constexpr Index kPathLength = Chunk::kOverlap + 1;
  const Index path_count = sample.states.rows();
  const Matrix time_steps =
      (sample.time_steps.array() > max_time_step).select(0, sample.time_steps);
  Matrix paths(kPathLength * path_count, sample.states.cols());
  Vector path_time_steps = Vector::Zero(kPathLength * path_count);
  Matrix states = sample.states;
  for (Index k = 0; k < kPathLength; ++k) {
    paths(Eigen::seqN(k, path_count, kPathLength), Eigen::all) = states;
    if (k == kPathLength - 1) break;
    path_time_steps(Eigen::seqN(k, path_count, kPathLength)) = time_steps.col(k);
    states = IntegrateRk4(iterate, std::move(states), time_steps.col(k), 2 * rk4_substep_count,
                          time_steps.col(k).asDiagonal() * sample.covariate_rates);
  }
  const StepMeans means = ComputeStepMeans(iterate.ComputeDeconvolvedDrift(paths), path_time_steps);
  const Vector& measurement_variance = iterate.estimator_state.settings.measurement_variance;
  const auto compute_error = [&](const Matrix& mean_drift, Index step_index) {
    double sum = 0;
    for (Index i = 0, row = step_index; i < path_count; ++i, row += kPathLength) {
      const double time_step = time_steps(i, step_index);
      if (time_step == 0) continue;
      const Vector error = (paths.row(row + 1) - paths.row(row)).head(mean_drift.cols()) -
                           time_step * mean_drift.row(row);
      sum += (error.array().square() /
              (2 * time_step * sample.diffusion.row(i).transpose() + 0.1 * measurement_variance)
                  .array())
                 .mean();
    }
    return sum / static_cast<double>(path_count);
  };
  return {compute_error(means.forward, 0), compute_error(means.centred, 1)};
}

// The larger of the two errors over its limit for a dataset of `step_count` steps.
double ComputeRelativeTruncationError(const TruncationErrors& errors, double step_count) {
  constexpr double kMaxChiSquare = kThresholds.quadrature_max_bias_chi_square;
  return std::max(errors.forward * step_count / kMaxChiSquare,
                  errors.centred / std::max(kMaxChiSquare / step_count,
                                            kThresholds.quadrature_max_variance_excess));
}

// Within a step, the drift propagates other coordinates' noise into each coordinate. Returns the
// maximum standard deviation, over the states, of the fraction of the variance that this causes.
double ComputeCrossNoiseVariation(const Matrix& propagated_noise_ratio, double time_step) {
  double max_variance = 0;
  for (const auto& ratios : propagated_noise_ratio.colwise()) {
    const Eigen::ArrayXd fractions = 1 / (1 + ratios.array() * (time_step * time_step / 12));
    max_variance = std::max(max_variance, (fractions - fractions.mean()).square().mean());
  }
  return std::sqrt(max_variance);
}

bool AreResidualsNoiseDominated(const PassStatistics& statistics) {
  return !HasAnyOutput(statistics, [](const ResidualMoments& moments) {
    return !(moments.ComputeLag1Autocorrelation().value <
             kThresholds.noise_dominated_max_autocorrelation);
  });
}

}  // namespace

ResidualSettings SelectDiscretization(const SdeIterate& iterate, const StateSample& sample,
                                      const PassStatistics& statistics, double step_count) {
  ResidualSettings settings = iterate.estimator_state.settings;
  const JacobianStatistics jacobian =
      ComputeJacobianStatistics(iterate, sample.states, sample.diffusion);
  settings.max_rate = std::sqrt(jacobian.squared_rate.colwise().mean().maxCoeff());
  const double decorrelation_rate =
      std::max({settings.max_rate, 2 * ComputeMixingRate(iterate, sample),
                1e-6 / settings.median_time_step});
  settings.max_time_step = std::max(kThresholds.gap_time_step_ratio * settings.median_time_step,
                                    kThresholds.gap_rate_times_step / decorrelation_rate);
  const Discretization current = GetDiscretization(settings);
  if (current == Discretization::kTrapezoid) return settings;

  const double longest_step = std::min(settings.max_time_step, sample.time_steps.col(0).maxCoeff());
  const int substep_count = static_cast<int>(std::clamp(
      std::ceil(settings.max_rate * longest_step / kThresholds.flow_max_rate_times_substep), 1.0,
      kMaxRk4SubstepCount));
  const double limit_factor = current == Discretization::kFlow ? kThresholds.flow_hysteresis : 1;
  const bool needs_flow =
      sample.covariate_roughness > kMaxQuadratureCovariateRoughness ||
      (AreResidualsNoiseDominated(statistics) &&
       ComputeCrossNoiseVariation(jacobian.propagated_noise_ratio, settings.median_time_step) >
           kThresholds.quadrature_max_cross_noise_variation * limit_factor) ||
      settings.rate_times_step() >
          kThresholds.quadrature_max_rate_times_step * std::sqrt(limit_factor) ||
      ComputeRelativeTruncationError(
          MeasureTruncationErrors(iterate, sample, settings.max_time_step, substep_count),
          step_count) > limit_factor;
  settings.rk4_substep_count = needs_flow ? substep_count : 0;
  return settings;
}

}  // namespace driftfield
