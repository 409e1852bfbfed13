#include "core/estimation/noise_errors.h"

#include <algorithm>
#include <cmath>

#include "core/estimation/diffusion_update.h"
#include "core/numerics/linear_algebra.h"
#include "core/regression/error_budget.h"

namespace driftfield {
namespace {

// A larger error of log D means that D may be zero, and not that it may be huge.
constexpr double kMaxLogDiffusionError = 1.5;

// The lag-1 autocorrelation of increments whose variance is partly measurement noise.
double ComputeIncrementAutocorrelation(const ResidualMoments& moments) {
  return (std::min(moments.ComputeProcessVarianceFraction(), 1.0) - 1) / 2;
}

// The error of log D. `state` is what FitDiffusion left, and may be empty for a constant D.
// `level_variance` is the variance of the mean of log D, which may exceed the regression's.
Uncertainty ComputeDiffusionUncertainty(const RegressionState& state, const InputMap& input_map,
                                        double rate_times_step, double level_variance) {
  ErrorBudget budget;
  if (!state.candidates.models.empty() && state.candidates.models.front().size() > 1) {
    const BinnedSamples centred = CentreLogDiffusionSamples(state.samples, rate_times_step);
    budget.push_back({ErrorSource::kPosterior,
                      FitSparseRegression(centred, Prior(input_map, Prior::Role::kLogDiffusion),
                                          state.candidates, SearchMode::kRefit, [] {})
                          .uncertainty});
    level_variance -= 1 / centred.weights.sum();
  }
  const double level_error =
      std::sqrt(std::fmin(std::max(level_variance, 0.0), std::pow(kMaxLogDiffusionError, 2)));
  budget.push_back(
      MakeErrorComponent(ErrorSource::kPosterior, {{Term{}}, Vector::Constant(1, level_error)}));
  return CombineErrors(budget);
}

// The first-order estimator's, with the errors of the measurement noise and of the drift.
double ComputeDiffusionLevelVariance(const RegressionState& state, const ResidualMoments& moments,
                                     double rate_times_step) {
  // D is estimated as gamma_0 + 2 gamma_1, from the autocovariances of an MA(1) process. Bartlett's
  // formula gives its variance, relative to that of gamma_0 for white noise.
  const double rho = ComputeIncrementAutocorrelation(moments);
  const double noise_factor = rho < -1e-3 ? 3 + 8 * rho * (1 + rho) : 1;
  // For a linear drift with a = rate x step, a step's variance is proportional to
  // D (1 - exp(-2 a)) / a, and n steps give `a` the variance (exp(2 a) - 1) / n.
  const double a = std::clamp(rate_times_step, 1e-6, 3.0);
  const double drift_factor = std::expm1(2 * a) * std::pow(1 / a - 2 / std::expm1(2 * a), 2) / 2;
  return std::max((noise_factor + drift_factor) / state.samples.weights.sum(),
                  1 / CentreLogDiffusionSamples(state.samples, rate_times_step).weights.sum());
}

// The variance is estimated as -gamma_1.
double ComputeRelativeMeasurementError(const ResidualMoments& moments, double step_count) {
  const double rho = std::min(ComputeIncrementAutocorrelation(moments), -1e-3);
  return std::sqrt((1 + 3 * rho * rho) / std::max(step_count, 1.0)) / -rho;
}

// The relative standard error of a sum of those noise parameters of `coordinate` that have one of
// the kinds in `parts`, where each is that fraction of the sum. Absent if none was fitted.
std::optional<double> ComputeRelativeParameterError(
    const FilterFit& fit, const Matrix& covariance_root, Index coordinate,
    std::initializer_list<std::pair<NoiseParameter::Kind, double>> parts) {
  Vector gradient = Vector::Zero(covariance_root.cols());
  for (Index i = 0; i < gradient.size(); ++i) {
    const NoiseParameter& parameter = fit.iterate.noise_parameters[i];
    for (const auto& [kind, fraction] : parts) {
      if (parameter.coordinate == coordinate && parameter.kind == kind) gradient[i] = fraction;
    }
  }
  if (gradient.isZero(0)) return std::nullopt;
  // Heavy tails raise the drift's variance by kurtosis / 3, and a variance's by (kurtosis - 1) / 2.
  return (covariance_root * gradient).norm() *
         std::sqrt(1.5 * fit.iterate.variance_inflation[coordinate] - 0.5);
}

}  // namespace

double ComputeRelativeDiffusionError(const Uncertainty& log_diffusion, const BinnedSamples& states,
                                     const Vector& diffusion) {
  Vector weights = states.weights.cwiseProduct(diffusion);
  weights /= weights.sum();
  const Vector gradient = EvaluateBasis(log_diffusion.terms, states.features).transpose() * weights;
  return std::fmin((log_diffusion.factor.transpose() * gradient).norm(), kMaxLogDiffusionError);
}

Uncertainty SetNoiseErrors(const FitState& state, std::size_t unit_index, std::size_t output,
                           Equation& equation) {
  const Unit& unit = state.iterate.units[unit_index];
  const EstimatorState& estimator_state = state.iterate.estimator_state;
  const RegressionState& regression = estimator_state.units[unit_index].log_diffusion[output];
  const ResidualMoments& moments = state.statistics.units[unit_index].moments[output];
  const double rate_times_step = estimator_state.settings.rate_times_step();
  Uncertainty uncertainty = ComputeDiffusionUncertainty(
      regression, unit.input_map, rate_times_step,
      ComputeDiffusionLevelVariance(regression, moments, rate_times_step));
  const Vector diffusion = EvaluateDiffusion(unit.log_diffusion, regression.samples.features)
                               .col(static_cast<Index>(output));
  equation.mean_diffusion_se =
      equation.mean_diffusion *
      ComputeRelativeDiffusionError(uncertainty, regression.samples, diffusion);
  if (equation.measurement_variance > 0) {
    equation.measurement_variance_se =
        equation.measurement_variance *
        ComputeRelativeMeasurementError(moments,
                                        std::max(estimator_state.step_count, moments.count()));
  }
  return uncertainty;
}

void SetFilterNoiseErrors(const FilterFit& fit, const BinnedSamples& states, Estimate& estimate) {
  using enum NoiseParameter::Kind;
  constexpr double kRateTimesStep = 0.1;  // As in the filter's own fit of D.
  const StateSpaceIterate& iterate = fit.iterate;
  const std::optional<Matrix> root = ComputeInverseCholesky(fit.last_step.noise_gram);
  if (!root || root->cols() != std::ssize(iterate.noise_parameters)) return;
  const Index d = iterate.coordinate_count();
  const Index first_forced = (iterate.order - 1) * d;
  Unit& unit = estimate.units.front();
  unit.diffusion_uncertainty.assign(first_forced, {{Term{}}, Matrix::Zero(1, 1)});
  for (Index j = 0; j < d; ++j) {
    const auto scale = [](double value, std::optional<double> factor) {
      return factor ? std::optional(value * *factor) : std::nullopt;
    };
    const double level_error =
        ComputeRelativeParameterError(fit, *root, j, {{kDiffusion, 1}}).value_or(0);
    unit.diffusion_uncertainty.push_back(
        ComputeDiffusionUncertainty(iterate.outputs[j].diffusion_state, iterate.input_map,
                                    kRateTimesStep, level_error * level_error));
    Equation& forced = estimate.equations[first_forced + j];
    const Vector diffusion = EvaluateDiffusion(unit.log_diffusion, states.features)
                                 .col(first_forced + j)
                                 .cwiseMin(std::exp(iterate.outputs[j].max_log_diffusion));
    forced.mean_diffusion_se =
        forced.mean_diffusion *
        std::max(level_error, ComputeRelativeDiffusionError(unit.diffusion_uncertainty.back(),
                                                            states, diffusion));

    Equation& observed = estimate.equations[j];
    if (const double total = observed.measurement_variance; total > 0) {
      // Error bars and a part that grows with the value are never fitted together.
      const double constant_fraction = iterate.measurement.variance[j] / total;
      observed.measurement_variance_se = scale(
          total, ComputeRelativeParameterError(fit, *root, j,
                                               {{kMeasurementVariance, constant_fraction},
                                                {kRelativeVariance, 1 - constant_fraction},
                                                {kSquaredErrorScale, 1 - constant_fraction}}));
    }
    observed.colored_noise_variance_se =
        scale(observed.colored_noise_variance,
              ComputeRelativeParameterError(fit, *root, j, {{kColoredVariance, 1}}));
    observed.noise_correlation_time_se =
        scale(observed.noise_correlation_time,
              ComputeRelativeParameterError(fit, *root, j, {{kColoredRate, 1}}));
  }
}

}  // namespace driftfield
