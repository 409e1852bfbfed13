#include "core/estimation/state_space/filter_estimate.h"

#include <cmath>
#include <numeric>

#include "core/basis/field_compiler.h"
#include "core/data/second_order_system.h"
#include "core/diagnostics/moment_tests.h"
#include "core/estimation/equations.h"
#include "core/estimation/noise_errors.h"

namespace driftfield {
namespace {

ErrorBudget ListErrors(const OutputRegression& regression) {
  ErrorBudget errors = {{ErrorSource::kPosterior, regression.result.uncertainty}};
  if (const std::optional<Expansion>& step = regression.remaining_step) {
    const Matrix& features = regression.samples.features;
    const double relative_size = step->Evaluate(features).norm() /
                                 (regression.result.mean.Evaluate(features).norm() + 1e-300);
    errors.push_back(
        MakeErrorComponent(ErrorSource::kRemainingStep, *step, std::min(relative_size, 1.0)));
  }
  return errors;
}

// Under order 2, the positions are the first outputs. Their drift is exactly the velocity.
Unit BuildFilterUnit(const FilterFit& fit) {
  const StateSpaceIterate& iterate = fit.iterate;
  const Index d = iterate.coordinate_count();
  std::vector<int> inputs(iterate.input_map.inputs.size());
  std::iota(inputs.begin(), inputs.end(), 0);
  Unit unit{{Site{inputs, {inputs.begin(), inputs.begin() + iterate.order * d}}},
            iterate.input_map};
  std::vector<Expansion> drifts;
  std::vector<Expansion> log_diffusions;
  for (Index j = 0; j < d && iterate.order == 2; ++j) {
    const InputScale& velocity = iterate.input_map.inputs[d + j];
    const auto feature = static_cast<int>(iterate.input_map.FindFirstFeature(d + j));
    drifts.push_back({{Term{}, MakeMonomialTerm(MultiplyMonomial(kConstant, feature))},
                      Eigen::Vector2d(velocity.origin, velocity.scale)});
    log_diffusions.push_back({{Term{}}, Vector::Constant(1, kPositionLogDiffusion)});
    unit.uncertainty.push_back({{Term{}}, Matrix::Zero(1, 1)});
  }
  for (Index j = 0; j < d; ++j) {
    drifts.push_back(RemoveZeroTerms(iterate.outputs[j].drift));
    log_diffusions.push_back(iterate.outputs[j].log_diffusion);
    unit.uncertainty.push_back(CombineErrors(ListErrors(fit.last_step.regressions[j])));
  }
  unit.drift = CompileField(drifts, iterate.min_features, iterate.max_features);
  unit.log_diffusion = CompileField(log_diffusions, iterate.min_features, iterate.max_features);
  return unit;
}

}  // namespace

Estimate BuildEstimate(const System& system, const FilterFit& fit, double median_step) {
  const StateSpaceIterate& iterate = fit.iterate;
  const Index d = iterate.coordinate_count();
  const Index forced = (iterate.order - 1) * d;
  Estimate estimate{.units = {BuildFilterUnit(fit)},
                    .noise_correlation = Matrix::Identity(forced + d, forced + d),
                    .long_step_count = fit.statistics.restart_count,
                    .outlier_step_count = fit.statistics.outlier_count,
                    .order = iterate.order,
                    .measurement = iterate.measurement,
                    .colored_noise = iterate.colored_noise};
  estimate.noise_correlation.bottomRightCorner(d, d) = iterate.noise_correlation;
  estimate.solver_summary = {
      fit.has_converged ? TerminationReason::kConverged : TerminationReason::kIterationLimit,
      fit.iteration_count, Discretization::kKalmanFilter};

  const Unit& unit = estimate.units.front();
  const std::vector<std::string> names =
      GetInputNames(iterate.order == 2 ? MakeSecondOrderSystem(system) : system, unit);
  for (Index j = 0; j < forced; ++j)
    estimate.equations.push_back(MakePositionEquation(names[j], names[d + j]));
  const BinnedSamples states{iterate.ComputeFeatures(iterate.states),
                             Vector::Ones(iterate.states.rows())};
  for (Index j = 0; j < d; ++j) {
    const OutputRegression& regression = fit.last_step.regressions[j];
    const InnovationSums& sums = fit.statistics.innovations[j];
    const ErrorBudget errors = ListErrors(regression);
    estimate.equations.push_back(ExtractEquation(
        {.name = names[forced + j],
         .input_map = iterate.input_map,
         .input_names = names,
         .drift = regression.result,
         .drift_samples = regression.samples,
         .drift_equations = &regression.equations,
         .drift_errors = errors,
         .log_diffusion = unit.log_diffusion,
         .log_diffusion_output = forced + j,
         .has_state_dependent_diffusion = iterate.outputs[j].log_diffusion.terms.size() > 1,
         .diffusion_state = &iterate.outputs[j].diffusion_state,
         .state_samples = states,
         .time_step = median_step,
         .mean_squared_prediction_error = iterate.order == 2
                                              ? 2 * median_step * ComputeMeanDiffusion(iterate, j)
                                              : sums.variances / std::max(sums.count, 1.0)},
        ComputeTermZScoreThreshold(system)));
    estimate.equations.back().mean_diffusion = ComputeMeanDiffusion(iterate, j);
    estimate.equations.back().diffusion_inputs =
        ListUsedInputs(iterate.outputs[j].diffusion_state.candidates, iterate.input_map, names);
    Equation& observed = estimate.equations[j];
    observed.measurement_variance = ComputeMeanMeasurementVariance(fit, j);
    observed.relative_measurement_sd = std::sqrt(iterate.measurement.relative_variance[j]);
    observed.measurement_error_scale = iterate.measurement.error_scale[j];
    if (iterate.colored_noise.variance.size() == 0) continue;
    observed.noise_correlation_time = iterate.colored_noise.correlation_time[j];
    observed.colored_noise_variance = iterate.colored_noise.variance[j];
  }
  SetFilterNoiseErrors(fit, states, estimate);
  return estimate;
}

}  // namespace driftfield
