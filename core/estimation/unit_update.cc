#include "core/estimation/unit_update.h"

#include <tbb/parallel_for.h>

#include <algorithm>
#include <cmath>
#include <utility>

#include "core/basis/field_compiler.h"
#include "core/errors.h"
#include "core/estimation/diffusion_update.h"
#include "core/estimation/equations.h"
#include "core/model/covariates.h"
#include "core/regression/gradient_model.h"
#include "core/regression/noise_warp.h"
#include "core/residuals/robust_loss.h"
#include "core/residuals/thresholds.h"

namespace driftfield {
namespace {

// With more inputs, a partition resolves only those of SelectResolvedInputs.
constexpr int kMaxUnrestrictedInputs = 8;

// One output of `field`, without the other outputs' terms, so that it costs only its own.
ScalarFunction ExtractOutput(const Field& field, Index output) {
  Field extracted;
  std::vector<Index> rows;
  for (Index i = 0; i < field.coefficients.rows(); ++i) {
    if (i > 0 && field.coefficients(i, output) == 0) continue;
    rows.push_back(i);
    extracted.monomials.push_back(field.monomials[i]);
  }
  extracted.coefficients = field.coefficients(rows, output);
  for (const CubicBSpline& spline : field.splines) {
    if (spline.output == output) extracted.splines.emplace_back(spline).output = 0;
  }
  for (const KernelSum& sum : field.kernel_sums) {
    if (!sum.weights.col(output).isZero(0))
      extracted.kernel_sums.emplace_back(sum).weights = sum.weights.col(output);
  }
  return [extracted = std::move(extracted)](const Matrix& features) {
    Vector values(features.rows());
    extracted.Evaluate(features, values);
    return values;
  };
}

// The inputs along which a unit needs small bins: its nonlinear inputs, and the coordinate of its
// only output.
InputSet SelectResolvedInputs(const Unit& unit, const UnitState& state) {
  const Prior prior(unit.input_map);
  const std::optional<int> self_input = FindSelfInputIndex(unit, 0);
  InputSet inputs = self_input && state.drift.size() == 1 ? InputSet{1} << *self_input : 0;
  for (const RegressionState& output : state.drift)
    inputs |= FindNonlinearInputs(prior, output.candidates);
  return inputs;
}

// Unmodelled drift would appear as state dependence of the diffusion. Noise-dominated residuals
// show the true dependence at once, and the drift's weights need it.
SearchMode SelectDiffusionSearchMode(const IterationOptions& options,
                                     const ResidualMoments& moments, const RegressionState& state) {
  if (options.model_class != ModelClass::kGeneral) return SearchMode::kConstant;
  const bool is_drift_dominated =
      moments.ComputeLag1Autocorrelation().value > kThresholds.diffusion_search_max_autocorrelation;
  const bool is_state_dependent = state.candidates.terms.size() > 1;
  if (is_drift_dominated && !is_state_dependent && options.defers_diffusion_search)
    return SearchMode::kConstant;
  return !is_drift_dominated && is_state_dependent ? options.diffusion_search_mode
                                                   : options.search_mode;
}

Error MakeAllStepsExcludedError(const System& system, const FitState& state, std::size_t unit_index,
                                std::size_t output) {
  const ResidualSettings& settings = state.iterate.estimator_state.settings;
  return FailedPrecondition(
      "cannot estimate the diffusion of '{}': all its steps were excluded ({} longer than {:.3g}, "
      "{} outliers, and those at {} absorbing states or reflecting boundaries)",
      GetOutputName(system, state.iterate, unit_index, output), state.statistics.long_step_count,
      settings.max_time_step, state.statistics.outlier_step_count,
      settings.exclusion_intervals.size());
}

// The smallest length, in feature units, that the steps resolve in any of the unit's coordinates:
// half of one step's noise, or the spacing of a count. Measurement noise smooths the samples over a
// greater length, so each iteration would add a finer term again.
double ComputeResolution(const Unit& unit, const UnitStatistics& statistics,
                         const ResidualSettings& settings) {
  double resolution = HUGE_VAL;
  for (std::size_t k = 0; k < statistics.moments.size(); ++k) {
    const std::optional<int> self_input = FindSelfInputIndex(unit, k);
    if (!self_input) return 0;
    const double length =
        std::max((settings.has_measurement_noise() ? 2 : 0.5) *
                     std::sqrt(statistics.moments[k].ComputeMeanSquaredPredictionError()),
                 settings.median_jump_size[unit.sites.front().outputs[k]]);
    resolution = std::min(resolution, length / unit.input_map.inputs[*self_input].scale);
  }
  return resolution;
}

// D over each coordinate's scale, if a gradient model could have the higher evidence: for 2 to 4
// coordinates with constant diffusion, each of whose drifts has at least 5 nonlinear columns.
std::optional<Vector> ComputeMobilities(const Unit& unit, const UnitState& state,
                                        const std::vector<RegressionResult>& regressions) {
  const Index output_count = unit.drift.output_count();
  if (output_count < 2 || output_count > 4 || unit.input_map.feature_count() != output_count)
    return {};
  Vector mobilities(output_count);
  for (Index k = 0; k < output_count; ++k) {
    Index nonlinear_column_count = 0;
    for (const Term& term : regressions[k].reported_terms)
      nonlinear_column_count += IsLinear(term) ? 0 : term.column_count();
    if (nonlinear_column_count < 5 || state.log_diffusion[k].candidates.models.front().size() > 1)
      return {};
    mobilities[k] =
        std::exp(unit.log_diffusion.coefficients(0, k)) / unit.input_map.inputs[k].scale;
  }
  return mobilities;
}

// The warp of the output's own coordinate, if its noise grows along that.
std::optional<NoiseWarp> FindNoiseWarp(const Unit& unit, const UnitState& state, Index output,
                                       const BinnedSamples& samples) {
  const std::optional<int> self_input = FindSelfInputIndex(unit, output);
  if (!self_input || unit.input_map.inputs[*self_input].periodic ||
      state.log_diffusion[output].candidates.models.front().size() == 1)
    return {};
  return FitNoiseWarp(samples.features,
                      Prior(unit.input_map).GetFeatures(InputSet{1} << *self_input).front(),
                      ExtractOutput(unit.log_diffusion, output)(samples.features));
}

// The factors by which the pass's weights overstate the precision of one output's residuals.
struct WeightCorrection {
  double variance_ratio = 1;      // The weights are from the diffusion before the pass.
  double variance_inflation = 1;  // They assume independent residuals.
};

WeightCorrection EstimateWeightCorrection(const EstimatorState& previous,
                                          const IterationOptions& options,
                                          const ResidualMoments& moments, int coordinate,
                                          double parameter_count) {
  const double prior_step_count =
      std::min(previous.step_count, kThresholds.append_max_prior_step_count);
  const double degrees_of_freedom =
      std::max(moments.count() - parameter_count - 2, moments.count() / 3);
  const double ratio = (moments.ComputeErrorVarianceRatio() * moments.count() + prior_step_count) /
                       (degrees_of_freedom + prior_step_count);
  WeightCorrection correction{std::max(ratio, 1e-12)};
  if (moments.count() < prior_step_count) {
    correction.variance_inflation = previous.settings.variance_inflation[coordinate];
  } else if (options.estimates_variance_inflation) {
    correction.variance_inflation = moments.ComputeVarianceInflation();
  }
  return correction;
}

double ComputeMaxDriftChange(const Field& old_drift, const UnitDriftUpdate& update) {
  double max_chi_square = 0;
  for (Index k = 0; k < old_drift.output_count(); ++k) {
    const BinnedSamples& samples = update.states[k].samples;
    const Vector difference = ExtractOutput(update.drift, k)(samples.features) -
                              ExtractOutput(old_drift, k)(samples.features);
    max_chi_square =
        std::max(max_chi_square, ComputeCappedWeights(samples).dot(difference.cwiseAbs2()));
  }
  return max_chi_square;
}

}  // namespace

int GetUnitPartitionDepth(const Unit& unit, ModelClass model_class) {
  const Index input_count = std::ssize(unit.input_map.inputs);
  // MatchLinearMoments makes a linear fit exact, given a few times more bins than inputs.
  if (model_class == ModelClass::kLinear && input_count > kMaxIsotropicPartitionInputs)
    return input_count > 16 ? 9 : 8;
  return GetPartitionDepth(input_count);
}

Vector ComputeUnitAxisWeights(const Unit& unit, const UnitState& state) {
  return ComputeAxisWeights(Prior(unit.input_map), SelectResolvedInputs(unit, state));
}

UnitDiffusionUpdate ComputeDiffusionUpdate(const IterationContext& context,
                                           const IterationOptions& options, const FitState& state,
                                           std::size_t unit_index) {
  const Unit& unit = state.iterate.units[unit_index];
  const UnitState& unit_state = state.iterate.estimator_state.units[unit_index];
  const UnitStatistics& statistics = state.statistics.units[unit_index];
  const std::vector<BinnedSamples> variance_samples = statistics.BuildVarianceSamples();
  Prior prior(unit.input_map, Prior::Role::kLogDiffusion);
  prior.DeclareCovariates(CountCovariateInputs(unit, state.iterate.dimension()));
  std::vector<RegressionState> states = unit_state.log_diffusion;
  std::vector<Expansion> expansions(states.size());
  std::vector<double> changes(states.size());
  tbb::parallel_for(Index{0}, unit.drift.output_count(), [&](Index k) {
    const DiffusionStatistics input{variance_samples[k], statistics.moments[k],
                                    ExtractOutput(unit.log_diffusion, k),
                                    context.previous.units[unit_index].log_diffusion[k].samples,
                                    state.iterate.estimator_state.settings.rate_times_step()};
    if (!input.has_new_samples() && !input.has_previous_samples())
      throw MakeAllStepsExcludedError(context.plan.dataset.system(), state, unit_index, k);
    DiffusionUpdate update =
        FitDiffusion(input, prior, SelectDiffusionSearchMode(options, input.moments, states[k]),
                     context.checkpoint, states[k]);
    expansions[k] = std::move(update.log_diffusion);
    changes[k] = update.change;
  });
  return {CompileField(expansions, unit_state.feature_min, unit_state.feature_max),
          std::move(states), std::ranges::max(changes)};
}

UnitDriftUpdate ComputeDriftUpdate(const IterationContext& context, const IterationOptions& options,
                                   const FitState& state, std::size_t unit_index) {
  const Unit& unit = state.iterate.units[unit_index];
  const UnitState& unit_state = state.iterate.estimator_state.units[unit_index];
  const ResidualSettings& settings = state.iterate.estimator_state.settings;
  const UnitStatistics& statistics = state.statistics.units[unit_index];
  const std::vector<int>& coordinates = unit.sites.front().outputs;
  std::vector<bool> has_light_tails(coordinates.size());
  for (std::size_t k = 0; k < coordinates.size(); ++k)
    has_light_tails[k] = MakeRobustLoss(state.iterate, unit_index, k)->HasLightTails();
  std::vector<BinnedSamples> new_samples = statistics.BuildDriftSamples(has_light_tails);
  const InputSet resolved_inputs = SelectResolvedInputs(unit, unit_state);
  const Vector axis_weights = ComputeUnitAxisWeights(unit, unit_state);
  const std::vector<int> wide_features =
      std::ssize(unit.input_map.inputs) > kMaxIsotropicPartitionInputs
          ? Prior(unit.input_map).GetNonPeriodicFeatures(~resolved_inputs)
          : std::vector<int>{};
  const bool has_noise = settings.has_measurement_noise();
  const double resolution = ComputeResolution(unit, statistics, settings);

  UnitDriftUpdate update;
  update.states.resize(coordinates.size());
  update.regressions.resize(coordinates.size());
  update.variance_inflation.resize(coordinates.size());
  tbb::parallel_for(Index{0}, unit.drift.output_count(), [&](Index k) {
    const auto [variance_ratio, variance_inflation] =
        EstimateWeightCorrection(context.previous, options, statistics.moments[k], coordinates[k],
                                 state.drift[unit_index][k].effective_parameter_count);
    update.variance_inflation[k] = variance_inflation;
    const ScalarFunction old_drift = ExtractOutput(unit.drift, k);
    if (!statistics.linear_moments.empty()) {
      new_samples[k] = MatchLinearMoments(std::move(new_samples[k]), statistics.linear_moments[k],
                                          wide_features);
    }
    new_samples[k].weights /= variance_ratio * variance_inflation;
    new_samples[k].targets += old_drift(new_samples[k].features);
    BinnedSamples samples = Rebin(
        ConcatenateSamples(context.previous.units[unit_index].drift[k].samples, new_samples[k]),
        old_drift, GetUnitPartitionDepth(unit, options.model_class), axis_weights, wide_features);

    // With autocorrelated noise, one excursion of a track can appear as a term of the drift.
    const double penalty_multiplier =
        (has_noise ? 1.3 : 1) + 0.6 * std::min(std::log(variance_inflation), 2.0);
    Prior prior(unit.input_map, Prior::Role::kDrift, penalty_multiplier, resolution);
    prior.DeclareCovariates(CountCovariateInputs(unit, state.iterate.dimension()));
    // Along an unresolved input, bin means determine a slope but no nonlinear term.
    if (statistics.is_binned && prior.input_count() > kMaxUnrestrictedInputs &&
        coordinates.size() == 1)
      prior.RestrictNonlinearInputs(resolved_inputs);
    if (options.model_class == ModelClass::kLinear) {
      prior.RestrictNonlinearInputs(0);
    } else if (context.previous.step_count == 0) {
      // An incremental append keeps the terms that these gave the fit, and adds none.
      prior.AllowDenseCubic();
      prior.SetNoiseWarp(FindNoiseWarp(unit, unit_state, k, samples));
    }
    update.regressions[k] = FitSparseRegression(samples, prior, unit_state.drift[k].candidates,
                                                options.search_mode, context.checkpoint);
    update.states[k] = {std::move(samples), update.regressions[k].candidates};
  });
  if (const std::optional<Vector> mobilities =
          ComputeMobilities(unit, unit_state, update.regressions);
      mobilities && options.search_mode != SearchMode::kPolynomial) {
    FitGradientModel(update.states, *mobilities,
                     Prior(unit.input_map, Prior::Role::kDrift, 1, resolution), context.checkpoint,
                     update.regressions);
  }

  std::vector<Expansion> means;
  for (const RegressionResult& regression : update.regressions) means.push_back(regression.mean);
  update.drift = CompileField(means, unit_state.feature_min, unit_state.feature_max);
  update.change = ComputeMaxDriftChange(unit.drift, update);
  return update;
}

}  // namespace driftfield
