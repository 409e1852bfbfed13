#include "core/estimation/iteration.h"

#include <tbb/parallel_for.h>

#include <algorithm>
#include <utility>

#include "core/estimation/unit_update.h"
#include "core/residuals/discretization_selection.h"
#include "core/residuals/measurement_noise_estimation.h"
#include "core/residuals/residual_model.h"
#include "core/residuals/thresholds.h"
#include "core/residuals/units.h"

namespace driftfield {
namespace {

constexpr int kMaxResidualModelChanges = 2;  // In one iteration. Each costs another pass.

// Returns whether the residual model changed, which invalidates `state.statistics`.
bool UpdateResidualSettings(const IterationContext& context, const IterationOptions& options,
                            bool is_drift_stable, FitState& state) {
  SdeIterate& iterate = state.iterate;
  const StateSample sample = SampleStates(context.sample, context.plan.outlier_bounds, iterate);
  if (sample.states.rows() == 0) return false;
  // The discretization is first, because its error would appear as measurement noise.
  if (options.updates_discretization) {
    const Discretization old_discretization = GetDiscretization(iterate.estimator_state.settings);
    iterate.estimator_state.settings = SelectDiscretization(
        iterate, sample, state.statistics, CountMaxUnitRows(context.plan.dataset, iterate.units));
    if (GetDiscretization(iterate.estimator_state.settings) != old_discretization) return true;
  }
  // Appended rows that revert faster than the earlier ones have a weak negative autocorrelation
  // too.
  if (context.previous.step_count > 0 &&
      !iterate.estimator_state.settings.has_measurement_noise() &&
      !HasAnyOutput(state.statistics, [](const ResidualMoments& moments) {
        return moments.HasNegativeLag1Autocorrelation(kThresholds.lag1_autocorrelation,
                                                      kThresholds.measurement_detection_z_score);
      }))
    return false;
  // The earlier rows of an append determine D, so newly detected noise is no part of it.
  const std::vector<Unit> earlier_units =
      context.previous.step_count > 0 ? iterate.units : std::vector<Unit>{};
  MeasurementNoiseUpdate update =
      EstimateMeasurementNoise(std::move(iterate), sample, state.statistics, is_drift_stable);
  iterate = std::move(update.iterate);
  if (!earlier_units.empty() && update.has_detection_changed) {
    iterate.units = earlier_units;
    // The filter's pole was that of the reduced D.
    iterate =
        EstimateMeasurementNoise(std::move(iterate), sample, state.statistics, is_drift_stable)
            .iterate;
  }
  return update.has_detection_changed;
}

bool IsDivergent(const FitState& state) {
  const ResidualSettings& settings = state.iterate.estimator_state.settings;
  if (GetDiscretization(settings) == Discretization::kTrapezoid) return false;
  const bool is_fast = settings.rate_times_step() > kThresholds.divergence_rate_times_step;
  return FindMaxResidualRatio(state.statistics).value >
         (is_fast ? 1 : kThresholds.divergence_residual_ratio);
}

// Replaces the statistics and, if `options` say so, the residual settings.
IterationResult RunPass(const IterationContext& context, const IterationOptions& options,
                        FitState state) {
  IterationSummary summary;
  state.statistics = AccumulateStatistics(state.iterate, context.plan, context.checkpoint);
  if (!options.updates_measurement_noise) return {std::move(state), summary};
  for (int change = 0; change < kMaxResidualModelChanges; ++change) {
    // After a change, the drift is that of another residual model.
    if (!UpdateResidualSettings(context, options, options.is_drift_stable && change == 0, state))
      break;
    summary.has_residual_model_changed = true;
    state.statistics = AccumulateStatistics(state.iterate, context.plan, context.checkpoint);
  }
  if (!options.updates_discretization) return {std::move(state), summary};
  if (state.statistics.innovation_gram.allFinite()) {
    state.iterate.estimator_state.settings.noise_correlation =
        ComputeShrunkCorrelation(state.statistics.innovation_gram);
  }
  summary.is_divergent = IsDivergent(state);
  return {std::move(state), summary};
}

}  // namespace

IterationResult RunIteration(const IterationContext& context, const IterationOptions& options,
                             FitState state) {
  IterationResult result = RunPass(context, options, std::move(state));
  FitState& next = result.state;
  const std::size_t unit_count = next.iterate.units.size();
  std::vector<double> diffusion_changes(unit_count);
  std::vector<double> drift_changes(unit_count);
  // Each task reads and writes only the entries of its own unit.
  tbb::parallel_for(std::size_t{0}, unit_count, [&](std::size_t u) {
    Unit& unit = next.iterate.units[u];
    EstimatorState& estimator_state = next.iterate.estimator_state;

    UnitDiffusionUpdate diffusion = ComputeDiffusionUpdate(context, options, next, u);
    unit.log_diffusion = std::move(diffusion.log_diffusion);
    estimator_state.units[u].log_diffusion = std::move(diffusion.states);
    diffusion_changes[u] = diffusion.change;

    UnitDriftUpdate drift = ComputeDriftUpdate(context, options, next, u);
    unit.drift = std::move(drift.drift);
    estimator_state.units[u].drift = std::move(drift.states);
    next.drift[u] = std::move(drift.regressions);
    drift_changes[u] = drift.change;
    for (const Site& site : unit.sites) {
      for (std::size_t k = 0; k < site.outputs.size(); ++k)
        estimator_state.settings.variance_inflation[site.outputs[k]] = drift.variance_inflation[k];
    }
  });
  result.summary.drift_change = std::ranges::max(drift_changes);
  result.summary.has_diffusion_changed = std::ranges::any_of(diffusion_changes, [](double change) {
    return change > kThresholds.convergence_log_diffusion_change;
  });
  return result;
}

}  // namespace driftfield
