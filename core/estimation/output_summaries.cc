#include "core/estimation/output_summaries.h"

#include <tbb/parallel_for.h>

#include <algorithm>
#include <cmath>

#include "core/diagnostics/moment_tests.h"
#include "core/diagnostics/verdicts.h"
#include "core/estimation/discretization_error.h"
#include "core/estimation/equations.h"
#include "core/estimation/jumps/jump_update.h"
#include "core/estimation/lack_of_fit.h"
#include "core/estimation/noise_errors.h"
#include "core/estimation/noise_model_update.h"
#include "core/residuals/measurement_noise_estimation.h"
#include "core/residuals/thresholds.h"

namespace driftfield {
namespace {

// The standard deviation of the output's own coordinate, or 0 if that is not one of its inputs.
// For an angle, it is the circular one: scale x sqrt(1 - |mean of (cos, sin)|^2).
double ComputeOutputDeviation(const Unit& unit, std::size_t output, const BinnedSamples& samples) {
  const std::optional<int> self_input = FindSelfInputIndex(unit, output);
  if (!self_input) return 0;
  const InputScale& input = unit.input_map.inputs[*self_input];
  if (!input.periodic) return input.scale;
  const int feature = Prior(unit.input_map).GetFeatures(InputSet{1} << *self_input).front();
  const Vector mean =
      samples.features.middleCols(feature, 2).transpose() * samples.weights / samples.weights.sum();
  return input.scale * std::sqrt(std::max(1 - mean.squaredNorm(), 1e-12));
}

// All but the smoothing bias, which comes with the error budget.
OutputDiagnostics DiagnoseOutput(const FitState& state, std::size_t u, std::size_t k,
                                 const Equation& equation, const OutputTestResults& test_results) {
  const Unit& unit = state.iterate.units[u];
  const EstimatorState& estimator_state = state.iterate.estimator_state;
  const ResidualSettings& settings = estimator_state.settings;
  const ResidualMoments& moments = state.statistics.units[u].moments[k];
  const int coordinate = unit.sites.front().outputs[k];

  OutputDiagnostics output{
      .name = equation.subject,
      .measurement_variance = equation.measurement_variance,
      .measurement_fraction = TestMeasurementFraction(moments),
      .is_drift_zero = equation.closed_form && equation.terms.empty(),
      .site_heterogeneity = test_results.site_heterogeneity,
      .is_pure_jump = settings.median_jump_size[coordinate] > 0,
      .jumps = equation.jumps,
  };
  if (HasTestableAutocorrelation(moments)) {
    output.lag1_autocorrelation =
        TestLag1Autocorrelation(moments, ComputeMinDetectableCorrelation(settings));
    output.long_run_variance = TestLongRunVariance(moments);
    output.lag_dependence = test_results.lag_dependence;
  }
  // Residuals at the level of rounding are no measurement noise, whatever their pattern.
  const bool is_rounding = moments.ComputeUnexplainedVarianceFraction() <
                               kThresholds.autocorrelation_min_unexplained_fraction &&
                           equation.explained_share > 0.5;
  if (is_rounding) output.measurement_variance = 0;
  if (!IsNoiseless(moments) && !is_rounding) {
    output.structural_break = test_results.structural_break;
    output.excess_residual = test_results.excess_residual;
    // Measurement noise gives short steps the same excess, and is corrected.
    if (output.measurement_variance == 0) output.variance_deficit = test_results.variance_deficit;
    output.cross_site_variance = TestCrossSiteVariance(moments);
    // Rare jumps cluster by chance.
    if (!output.is_pure_jump) output.volatility_clustering = TestVolatilityClustering(moments);
  }
  output.excess_diffusion = TestExcessDiffusion(moments, equation.mean_diffusion, settings);
  const double deviation =
      ComputeOutputDeviation(unit, k, estimator_state.units[u].log_diffusion[k].samples);
  if (deviation > 0) {
    output.decorrelation = TestDecorrelation(moments, deviation);
    output.increment_size =
        TestIncrementSize(moments, deviation, equation.measurement_variance, settings);
  }
  for (const Boundary& boundary : unit.boundaries) {
    if (boundary.output == static_cast<int>(k)) output.boundaries.push_back(boundary);
  }
  for (const ExclusionInterval& interval : settings.exclusion_intervals) {
    if (interval.coordinate == coordinate) output.exclusion_intervals.push_back(interval);
  }
  return output;
}

Equation ExtractOutputEquation(const System& system, const FitState& state, std::size_t u,
                               std::size_t k, const ErrorBudget& budget) {
  const Unit& unit = state.iterate.units[u];
  const UnitState& unit_state = state.iterate.estimator_state.units[u];
  const ResidualSettings& settings = state.iterate.estimator_state.settings;
  const RegressionState& diffusion = unit_state.log_diffusion[k];
  const bool is_state_dependent = diffusion.candidates.models.front().size() > 1;
  // The centres of wide bins vary less than the states, unless MatchLinearMoments has moved them.
  const bool has_wide_bins = std::ssize(unit.input_map.inputs) > kMaxIsotropicPartitionInputs;
  return ExtractEquation(
      {.name = GetOutputName(system, state.iterate, u, k),
       .input_map = unit.input_map,
       .input_names = GetInputNames(system, unit),
       .drift = state.drift[u][k],
       .drift_samples = unit_state.drift[k].samples,
       .drift_equations = state.joint_equations.empty() ? nullptr : &state.joint_equations[k],
       .drift_errors = budget,
       .log_diffusion = unit.log_diffusion,
       .log_diffusion_output = static_cast<Index>(k),
       .has_state_dependent_diffusion = is_state_dependent,
       .diffusion_state = &diffusion,
       .state_samples =
           has_wide_bins && !is_state_dependent ? unit_state.drift[k].samples : diffusion.samples,
       .measurement_variance = settings.measurement_variance[unit.sites.front().outputs[k]],
       .time_step = settings.median_time_step,
       .mean_squared_prediction_error =
           state.statistics.units[u].moments[k].ComputeMeanSquaredPredictionError()},
      ComputeTermZScoreThreshold(system));
}

}  // namespace

OutputSummaries SummarizeOutputs(const System& system, const FitState& state,
                                 const ResidualTestResults& test_results) {
  OutputSummaries summaries;
  std::vector<std::pair<std::size_t, std::size_t>> outputs;
  for (std::size_t u = 0; u < state.drift.size(); ++u) {
    summaries.uncertainties.emplace_back(state.drift[u].size());
    summaries.diffusion_uncertainties.emplace_back(state.drift[u].size());
    for (std::size_t k = 0; k < state.drift[u].size(); ++k) outputs.emplace_back(u, k);
  }
  summaries.equations.resize(outputs.size());
  Diagnostics diagnostics{std::vector<OutputDiagnostics>(outputs.size()),
                          test_results.missing_inputs, state.statistics.outlier_step_count,
                          test_results.has_too_few_step_pairs};
  tbb::parallel_for(std::size_t{0}, outputs.size(), [&](std::size_t i) {
    const auto [u, k] = outputs[i];
    const RegressionResult& regression = state.drift[u][k];
    ErrorBudget budget = {{ErrorSource::kPosterior, regression.uncertainty}};
    const TestResult smoothing_bias = AddDiscretizationErrors(state, u, k, budget);
    AddLackOfFitError(state.iterate.estimator_state.units[u].drift[k].samples, regression.mean,
                      budget);
    AddJumpError(state.iterate, u, k, budget);
    summaries.uncertainties[u][k] = CombineErrors(budget);
    summaries.equations[i] = ExtractOutputEquation(system, state, u, k, budget);
    const Unit& unit = state.iterate.units[u];
    summaries.equations[i].diffusion_inputs =
        ListUsedInputs(state.iterate.estimator_state.units[u].log_diffusion[k].candidates,
                       unit.input_map, GetInputNames(system, unit));
    summaries.diffusion_uncertainties[u][k] = SetNoiseErrors(state, u, k, summaries.equations[i]);
    DescribeNoiseModel(state.iterate, u, k, summaries.equations[i]);
    diagnostics.outputs[i] =
        DiagnoseOutput(state, u, k, summaries.equations[i], test_results.outputs[u][k]);
    diagnostics.outputs[i].smoothing_bias = smoothing_bias;
  });
  summaries.verdicts = BuildVerdicts(system, diagnostics);
  return summaries;
}

}  // namespace driftfield
