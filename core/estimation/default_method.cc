#include "core/estimation/default_method.h"

#include <algorithm>
#include <exception>
#include <optional>
#include <string>
#include <utility>

#include "core/data/dataset_slice.h"
#include "core/diagnostics/event_sampling.h"
#include "core/diagnostics/verdicts.h"
#include "core/estimation/auto_estimator.h"
#include "core/estimation/calendar_gaps.h"
#include "core/estimation/checks.h"
#include "core/estimation/state_space/hypothesis_selection.h"
#include "core/estimation/state_space/state_space_estimator.h"
#include "core/estimation/timed_residuals.h"
#include "core/numerics/autocorrelation.h"
#include "core/residuals/dataset_sample.h"
#include "core/residuals/thresholds.h"

namespace driftfield {
namespace {

// The first-order estimator could not honour the options, or would discard too many rows.
bool RequiresStateSpace(const Dataset& dataset, const FitOptions& options) {
  const System& system = dataset.system();
  const bool has_many_partial_rows =
      static_cast<double>(dataset.counts().partial_rows) >
      kThresholds.max_discarded_fraction * static_cast<double>(CountTrackRows(dataset));
  return options.order == 2 || options.noise_model == NoiseModel::kColored ||
         options.exposure > 0 || !options.measurement_sds.empty() ||
         system.error_column_count() > 0 ||
         (has_many_partial_rows && system.dimension() <= kMaxStateSpaceCoordinates);
}

// A filter also follows the long steps that the first-order estimator excludes.
bool DiscardsManySteps(const Dataset& dataset, const Estimate& estimate) {
  return static_cast<double>(estimate.long_step_count) >
         kThresholds.max_discarded_fraction * static_cast<double>(dataset.counts().steps);
}

// Such data are a smooth flow, or include a velocity. A higher order would predict them better
// without explaining more.
bool IsNearlyDeterministic(const Estimate& estimate) {
  const auto is_explained = [](const Equation& equation) {
    return equation.explained_share > kThresholds.deterministic_explained_fraction;
  };
  const auto is_exact = [](const Equation& equation) {
    return !equation.inputs.empty() &&
           equation.explained_share > kThresholds.exact_explained_fraction;
  };
  return std::ranges::all_of(estimate.equations, is_explained) ||
         std::ranges::any_of(estimate.equations, is_exact);
}

// Of the steps in a resting state: the filter excludes up to kMaxClippedFraction if a sensor
// clipped them, and otherwise treats up to kMaxRestingFraction as outliers.
constexpr double kMaxClippedFraction = 0.4;
constexpr double kMaxRestingFraction = 0.1;

double ComputeRestingFraction(const Dataset& dataset, const ResidualSettings& settings) {
  const DatasetSample sample(dataset);
  double resting_count = 0;
  for (const ExclusionInterval& interval : settings.exclusion_intervals) {
    if (interval.is_reflecting) continue;
    for (const double value : sample.states().col(interval.coordinate))
      resting_count += interval.Contains(value);
  }
  return resting_count / static_cast<double>(sample.states().rows());
}

bool HasManyOutliers(const Dataset& dataset, const Estimate& estimate) {
  return static_cast<double>(estimate.outlier_step_count) >
         kThresholds.filter_max_outlier_fraction * static_cast<double>(dataset.counts().steps);
}

// The first-order estimator models these together with measurement noise, and the filter does not.
bool HasNonGaussianSteps(const Dataset& dataset, const Estimate& estimate) {
  return HasVerdict(estimate.verdicts, VerdictKind::kWall) || HasJumps(estimate.units) ||
         HasManyOutliers(dataset, estimate);
}

// In a short record, measurement noise that grows with the value can be misclassified as outliers
// or as a changing D, and its autocorrelation need not reach the verdict's threshold.
bool HasWeakEvidenceOfMisspecification(const Dataset& dataset, const AutoEstimate& first_order) {
  constexpr double kMinAutocorrelation = 0.2;
  constexpr double kMinZScore = 2;
  const Estimate& estimate = first_order.estimate;
  if (!IsShortRecord(dataset) || HasVerdict(estimate.verdicts, VerdictKind::kWall) ||
      HasJumps(estimate.units))
    return false;
  if (HasVerdict(estimate.verdicts, VerdictKind::kChangingDynamics) ||
      HasVerdict(estimate.verdicts, VerdictKind::kPoorFit) ||
      HasVerdict(estimate.verdicts, VerdictKind::kMeasurementNoise))
    return true;
  return std::ranges::any_of(
      CollectTimedResiduals(dataset, SdeIterate{estimate.units, first_order.state}),
      [&](const TimedResiduals& output) {
        const auto pair_count =
            static_cast<double>(std::max<Index>(output.residuals.size() - 1, 1));
        return ComputeLag1Autocorrelation(output.residuals) <
               -std::max(kMinAutocorrelation, kMinZScore / std::sqrt(pair_count));
      });
}

// The filter has no model of absorbing states, jumps or reflecting boundaries. The test for
// the last assumes steps of like length and no hidden state. Tracks that are too short for the
// residuals' tests do not identify a hidden state either.
bool SuggestsStateSpace(const Dataset& dataset, const AutoEstimate& first_order) {
  const Estimate& estimate = first_order.estimate;
  if (HasVerdict(estimate.verdicts, VerdictKind::kUnchecked) ||
      !first_order.state.settings.median_jump_size.isZero(0))
    return false;
  if (HasVerdict(estimate.verdicts, VerdictKind::kResting))
    return HasVerdict(estimate.verdicts, VerdictKind::kMemory) &&
           ComputeRestingFraction(dataset, first_order.state.settings) <= kMaxClippedFraction;
  // It would mistake the variance that long steps lack for measurement noise.
  if (HasVerdict(estimate.verdicts, VerdictKind::kUnevenSampling) &&
      !HasVerdict(estimate.verdicts, VerdictKind::kMemory) &&
      !HasVerdict(estimate.verdicts, VerdictKind::kMeasurementNoise))
    return false;
  return HasVerdict(estimate.verdicts, VerdictKind::kMemory) ||
         DiscardsManySteps(dataset, estimate) ||
         (HasVerdict(estimate.verdicts, VerdictKind::kMeasurementNoise) &&
          !HasNonGaussianSteps(dataset, estimate)) ||
         HasWeakEvidenceOfMisspecification(dataset, first_order);
}

// Colored noise can imitate any smooth flow, and predicts it well. It is the wrong explanation if
// it replaces a drift that explains most of a coordinate's motion.
bool ReplacesDriftByColoredNoise(const Estimate& first_order, const Estimate& state_space) {
  if (state_space.colored_noise.variance.size() == 0) return false;
  for (std::size_t j = 0; j < first_order.equations.size(); ++j) {
    const double explained_fraction = first_order.equations[j].explained_share;
    if (explained_fraction > 0.5 &&
        state_space.equations[j].explained_share < explained_fraction / 2)
      return true;
  }
  return false;
}

// On one short trajectory, a velocity without any force can imitate a smooth flow. It is the wrong
// explanation if it replaces a drift that explains most of every coordinate's motion. The
// first-order fit's verdict on its residuals then remains.
bool ReplacesDriftByFreeMotion(const Dataset& dataset, const Estimate& first_order,
                               const Estimate& state_space) {
  if (state_space.order != 2 || !IsShortRecord(dataset) ||
      !HasVerdict(first_order.verdicts, VerdictKind::kMemory))
    return false;
  const std::size_t d = first_order.equations.size();
  for (std::size_t j = 0; j < d; ++j) {
    const Equation& force = state_space.equations[d + j];
    if (first_order.equations[j].explained_share <= 0.5 || !force.closed_form ||
        !force.terms.empty())
      return false;
  }
  return true;
}

// The filter follows motion within a step that the direct estimator takes for noise. The measure is
// the geometric mean of the ratios of D.
bool HalvesDiffusion(const Estimate& first_order, const Estimate& state_space) {
  double product = 1;
  for (std::size_t j = 0; j < first_order.equations.size(); ++j)
    product *=
        2 * state_space.equations[j].mean_diffusion / first_order.equations[j].mean_diffusion;
  return product < 1;
}

bool PrefersStateSpace(const Dataset& dataset, const AutoEstimate& direct,
                       const StateSpaceEstimate& state_space) {
  const Estimate& first_order = direct.estimate;
  if (HasVerdict(first_order.verdicts, VerdictKind::kResting)) {
    return state_space.estimate.order == 2 &&
           (HasVerdict(state_space.estimate.verdicts, VerdictKind::kWall) ||
            ComputeRestingFraction(dataset, direct.state.settings) <= kMaxRestingFraction);
  }
  if (HasVerdict(state_space.estimate.verdicts, VerdictKind::kPoorFit) &&
      !HasVerdict(first_order.verdicts, VerdictKind::kPoorFit))
    return false;
  // In a short record, outliers are often errors of a first-order fit that had too few steps.
  const bool filter_explains_outliers =
      IsShortRecord(dataset) &&
      (!HasManyOutliers(dataset, state_space.estimate) || DiscardsManySteps(dataset, first_order) ||
       HalvesDiffusion(first_order, state_space.estimate));
  if (HasVerdict(first_order.verdicts, VerdictKind::kWall) || HasJumps(first_order.units) ||
      (HasManyOutliers(dataset, first_order) && !filter_explains_outliers)) {
    return state_space.estimate.order == 2 ||
           state_space.estimate.colored_noise.variance.size() > 0 ||
           (state_space.estimate.measurement.exposure > 0 &&
            !HasVerdict(first_order.verdicts, VerdictKind::kWall)) ||
           (DiscardsManySteps(dataset, first_order) && state_space.differs_from_first_order);
  }
  return state_space.differs_from_first_order || DiscardsManySteps(dataset, first_order) ||
         HasVerdict(first_order.verdicts, VerdictKind::kMeasurementNoise) ||
         HalvesDiffusion(first_order, state_space.estimate);
}

// Why the first-order fit is the result, as a clause that follows "since". Empty if it is not.
std::optional<std::string> FindReasonForFirstOrder(const Dataset& dataset,
                                                   const AutoEstimate& direct,
                                                   const StateSpaceEstimate& state_space) {
  if (ReplacesDriftByColoredNoise(direct.estimate, state_space.estimate) ||
      ReplacesDriftByFreeMotion(dataset, direct.estimate, state_space.estimate))
    return "a hidden state would replace a drift that explains most of the motion";
  if (PrefersStateSpace(dataset, direct, state_space)) return {};
  if (state_space.estimate.order == 1 && state_space.estimate.colored_noise.variance.size() == 0)
    return "the comparison of state-space models selected no hidden state";
  return HasVerdict(direct.estimate.verdicts, VerdictKind::kResting)
             ? "a Kalman filter has no model of an absorbing or sticky state"
             : "the model with a hidden state fits the data poorly";
}

}  // namespace

Estimate EstimateByDefaultMethod(const Dataset& dataset, const Dataset& complete_rows,
                                 FitOptions options, int fixed_order, AppendState& append_state,
                                 const Progress& progress) {
  if (fixed_order == 2) options.order = 2;
  std::optional<StateSpaceEstimate> state_space;
  bool prefers_second_order = false;
  const auto fit_state_space = [&] {
    state_space = EstimateStateSpace(dataset, options, progress);
    prefers_second_order = fixed_order == 1 && state_space->estimate.order == 2;
    if (!prefers_second_order) return;
    state_space.reset();
    options.order = 1;
    options.noise_model = NoiseModel::kWhite;
    state_space = EstimateStateSpace(dataset, options, progress);
  };

  std::optional<AutoEstimate> first_order;
  if (RequiresStateSpace(dataset, options)) {
    fit_state_space();
  } else {
    CheckDataset(complete_rows);
    first_order = EstimateAuto(complete_rows, progress);
    const System& system = dataset.system();
    if (DetectEventSampling(complete_rows)) {
      first_order->estimate.selection =
          "Fitted first order with white noise; other models are not tried on rows whose times "
          "depend on their values.";
    } else if (!system.structure.empty() || system.dimension() > kMaxSecondOrderCoordinates) {
      first_order->estimate.selection =
          "Fitted first order with white noise; other models are not tried with a declared "
          "structure, or with this many coordinates.";
    } else if (!SuggestsStateSpace(complete_rows, *first_order)) {
      first_order->estimate.selection =
          "Selected first order with white noise, since no test of its residuals calls for another "
          "model that applies.";
    } else {
      const bool skips_second_order =
          IsNearlyDeterministic(first_order->estimate) && options.order == 0;
      if (skips_second_order) options.order = 1;
      try {
        fit_state_space();
        if (const std::optional<std::string> reason =
                FindReasonForFirstOrder(complete_rows, *first_order, *state_space)) {
          first_order->estimate.selection =
              "Selected first order with white noise, since " + *reason + ".";
          AddHiddenStateWarning(state_space->hidden_state_warning, first_order->estimate.verdicts);
          state_space.reset();
        }
        if (skips_second_order) {
          (state_space ? state_space->estimate : first_order->estimate).selection +=
              " Second order was not tried, since a first-order drift explains nearly all of a "
              "coordinate's increments; to fit it, use --order 2 (in Python, order=2).";
        }
      } catch (const Error& error) {
        if (error.code() != ErrorCode::kFailedPrecondition) throw;
        first_order->estimate.selection = std::string(
                                              "Fitted first order with white noise, since no "
                                              "state-space model could be fitted: ") +
                                          error.what() + ".";
      }
    }
  }

  if (state_space) {
    AddCalendarGapVerdict(complete_rows, state_space->iterate,
                          first_order ? &first_order->estimate : nullptr, progress,
                          state_space->estimate.verdicts);
  }
  Estimate estimate = std::move(state_space ? state_space->estimate : first_order->estimate);
  if (state_space) {
    append_state.state_space_iterate = std::move(state_space->iterate);
  } else {
    append_state.auto_state = std::move(first_order->state);
  }
  if (prefers_second_order) AddSecondOrderAdvice(estimate.verdicts);
  return estimate;
}

}  // namespace driftfield
