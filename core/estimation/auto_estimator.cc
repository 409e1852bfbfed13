#include "core/estimation/auto_estimator.h"

#include <algorithm>

#include "core/diagnostics/append_verdicts.h"
#include "core/diagnostics/linearity_test.h"
#include "core/diagnostics/residual_tests.h"
#include "core/diagnostics/verdicts.h"
#include "core/errors.h"
#include "core/estimation/calendar_gaps.h"
#include "core/estimation/diffusion_scale.h"
#include "core/estimation/equations.h"
#include "core/estimation/input_discovery.h"
#include "core/estimation/output_summaries.h"
#include "core/estimation/solver.h"
#include "core/model/diffusion_matrix.h"
#include "core/residuals/thresholds.h"
#include "core/residuals/units.h"

namespace driftfield {
namespace {

constexpr int kMaxInputRevisions = 2;

// Throws if the drift predicts the steps far worse than a zero drift does.
void ThrowIfDiverged(const System& system, const SolverResult& result) {
  const ResidualRatio ratio = FindMaxResidualRatio(result.state.statistics);
  if (ratio.value < kThresholds.failure_residual_ratio) return;
  const SdeIterate& iterate = result.state.iterate;
  throw FailedPrecondition(
      "the fit of '{}' diverged after {} iterations: mean squared residual / mean squared "
      "increment = {:.3g}, limit {} (median time step {:.3g}); reduce the time step, or use the "
      "paper's method",
      GetOutputName(system, iterate, ratio.unit, ratio.output), result.summary.iteration_count,
      ratio.value, kThresholds.failure_residual_ratio,
      iterate.estimator_state.settings.median_time_step);
}

// Combines the counts and means of an append's rows in `estimate` with those of the earlier rows.
// `new_fraction` is the append's fraction of all steps.
void MergePreviousStatistics(const Estimate& previous, double new_fraction, Estimate& estimate) {
  estimate.long_step_count += previous.long_step_count;
  estimate.outlier_step_count += previous.outlier_step_count;
  if (estimate.noise_correlation.size() == previous.noise_correlation.size()) {
    estimate.noise_correlation =
        new_fraction * estimate.noise_correlation + (1 - new_fraction) * previous.noise_correlation;
  } else {
    estimate.noise_correlation = previous.noise_correlation;
  }
  for (std::size_t i = 0; i < std::min(estimate.equations.size(), previous.equations.size()); ++i) {
    double& explained = estimate.equations[i].explained_share;
    explained =
        new_fraction * explained + (1 - new_fraction) * previous.equations[i].explained_share;
  }
}

AutoEstimate FinalizeEstimate(const System& system, SolverResult result,
                              const ResidualTestResults& test_results, bool is_append = false) {
  ThrowIfDiverged(system, result);
  FitState& state = result.state;
  OutputSummaries summaries = SummarizeOutputs(system, state, test_results);
  Estimate estimate;
  estimate.equations = std::move(summaries.equations);
  estimate.verdicts = std::move(summaries.verdicts);
  estimate.noise_correlation = test_results.noise_correlation;
  estimate.long_step_count = state.statistics.long_step_count;
  estimate.outlier_step_count = state.statistics.outlier_step_count;
  estimate.solver_summary = result.summary;
  estimate.units = std::move(state.iterate.units);
  for (std::size_t u = 0; u < estimate.units.size(); ++u) {
    estimate.units[u].uncertainty = std::move(summaries.uncertainties[u]);
    estimate.units[u].diffusion_uncertainty = std::move(summaries.diffusion_uncertainties[u]);
  }
  // An append keeps the factors, since its tests describe only the new rows.
  Vector& factors = state.iterate.estimator_state.diffusion_factors;
  if (!is_append && HasVerdict(estimate.verdicts, VerdictKind::kUnevenSampling))
    factors = ComputeTotalTimeFactors(test_results);
  ScaleDiffusions(factors, estimate.units);
  for (Index i = 0; i < std::min(factors.size(), std::ssize(estimate.equations)); ++i)
    ScaleDiffusion(factors[i], estimate.equations[i]);
  return {std::move(estimate), std::move(state.iterate.estimator_state)};
}

// With the units of BuildUnits.
AutoEstimate EstimateInClass(const DatasetSample& sample, ModelClass model_class,
                             const Progress& progress) {
  const System& system = sample.dataset().system();
  SolverResult result = SolveFromScratch(sample, BuildUnits(system), model_class, progress);
  const ResidualTestResults test_results =
      RunResidualTests(sample, result.state.iterate, result.plan, result.state.statistics);
  return FinalizeEstimate(system, std::move(result), test_results);
}

AutoEstimate EstimateBySearch(const DatasetSample& sample, const Progress& progress) {
  const Dataset& dataset = sample.dataset();
  const bool discovers_inputs = NeedsInputDiscovery(dataset);
  auto [units, iteration_count] = discovers_inputs ? DiscoverInputs(sample, progress)
                                                   : DiscoveredInputs{BuildUnits(dataset.system())};
  for (int revision = 0;; ++revision) {
    SolverResult result = SolveFromScratch(sample, units, ModelClass::kGeneral, progress);
    iteration_count += result.summary.iteration_count;
    const ResidualTestResults test_results =
        RunResidualTests(sample, result.state.iterate, result.plan, result.state.statistics);
    if (!discovers_inputs || revision == kMaxInputRevisions || !HasOmittedInputs(test_results)) {
      result.summary.iteration_count = iteration_count;
      return FinalizeEstimate(dataset.system(), std::move(result), test_results);
    }
    units = revision + 1 < kMaxInputRevisions
                ? AddOmittedInputs(dataset, test_results, std::move(units))
                : AddAllInputs(dataset, test_results, std::move(units));
  }
}

// A fit, or the error that says why these data have none.
struct Attempt {
  std::optional<AutoEstimate> result;
  std::optional<Error> error;

  bool HasVerdict(VerdictKind kind) const {
    return driftfield::HasVerdict(result->estimate.verdicts, kind);
  }
  bool has_failed() const { return !result || HasVerdict(VerdictKind::kPoorFit); }
};

Attempt TryEstimate(const std::function<AutoEstimate()>& estimate) {
  try {
    return {estimate(), {}};
  } catch (const Error& error) {
    if (error.code() != ErrorCode::kFailedPrecondition) throw;
    return {{}, error};
  }
}

// Whether some coordinate's largest increment is part of a long monotonic run, in a record that is
// short enough for a second fit to cost little.
bool HasSmoothCoordinate(const DatasetSample& sample) {
  const Matrix& increments = sample.increments();
  if (increments.rows() == 0 || sample.dataset().counts().steps != increments.rows() ||
      NeedsInputDiscovery(sample.dataset()))
    return false;
  for (Index c = 0; c < sample.dataset().system().dimension(); ++c) {
    const auto values = increments.col(c);
    Index largest = 0;
    values.cwiseAbs().maxCoeff(&largest);
    Index first = largest;
    Index last = largest;
    while (first > 0 && values[first - 1] * values[largest] > 0) --first;
    while (last + 1 < values.size() && values[last + 1] * values[largest] > 0) ++last;
    if (last - first + 1 >= kThresholds.smooth_min_run_length) return true;
  }
  return false;
}

// The mean over the equations of the log of the fraction of the motion that they leave unexplained.
double ComputeMeanLogUnexplained(const AutoEstimate& result) {
  double sum = 0;
  for (const Equation& equation : result.estimate.equations)
    sum += std::log(std::max(1 - equation.explained_share, 1e-12));
  return sum / static_cast<double>(result.estimate.equations.size());
}

}  // namespace

AutoEstimate EstimateAuto(const Dataset& dataset, const Progress& progress) {
  const DatasetSample sample(dataset);
  const auto try_class = [&](ModelClass model_class) {
    return TryEstimate([&] { return EstimateInClass(sample, model_class, progress); });
  };
  if (NeedsInputDiscovery(dataset) && IsConsistentWithLinearModel(sample, progress)) {
    if (Attempt linear = try_class(ModelClass::kLinear); !linear.has_failed())
      return *std::move(linear.result);
  }
  Attempt general = TryEstimate([&] { return EstimateBySearch(sample, progress); });

  // A fast transient looks like outliers, and the fixed point that it approaches like an absorbing
  // state.
  if ((general.has_failed() || general.HasVerdict(VerdictKind::kOutliers) ||
       general.HasVerdict(VerdictKind::kResting)) &&
      HasSmoothCoordinate(sample)) {
    Attempt smooth = try_class(ModelClass::kSmoothFlow);
    if (!smooth.has_failed() &&
        (general.has_failed() ||
         ComputeMeanLogUnexplained(*smooth.result) <
             ComputeMeanLogUnexplained(*general.result) - kThresholds.smooth_min_log_gain))
      return *std::move(smooth.result);
  }
  if (!general.has_failed()) return *std::move(general.result);

  if (Attempt linear = try_class(ModelClass::kLinear); !linear.has_failed()) {
    linear.result->estimate.verdicts.push_back(MakeLinearFallbackVerdict(
        general.error ? general.error->what()
                      : "its result predicted the data worse than a linear regression"));
    return *std::move(linear.result);
  }
  if (general.error) throw Error(*general.error);
  return *std::move(general.result);
}

AutoEstimate EstimateLinear(const Dataset& dataset, const Progress& progress) {
  return EstimateInClass(DatasetSample(dataset), ModelClass::kLinear, progress);
}

AutoEstimate ExtendAuto(AutoEstimate previous, const Dataset& dataset, const Progress& progress) {
  if (CountMaxUnitRows(dataset, previous.estimate.units) == 0) return previous;
  const double previous_step_count = previous.state.step_count;
  const ResidualSettings previous_settings = previous.state.settings;
  const DatasetSample sample(dataset);
  ScaleDiffusions(previous.state.diffusion_factors.cwiseInverse(), previous.estimate.units);
  SolverResult result = SolveIncrementally(
      sample, {std::move(previous.estimate.units), std::move(previous.state)}, progress);
  const ResidualTestResults test_results = RunResidualTests(
      sample, result.state.iterate, result.plan, result.state.statistics, &previous_settings);
  AutoEstimate extended =
      FinalizeEstimate(dataset.system(), std::move(result), test_results, /*is_append=*/true);
  MergePreviousStatistics(previous.estimate, 1 - previous_step_count / extended.state.step_count,
                          extended.estimate);
  extended.estimate.verdicts = MergeAppendVerdicts(
      previous.estimate.verdicts, std::move(extended.estimate.verdicts),
      extended.state.step_count - previous_step_count, test_results.has_break_at_append);
  return extended;
}

}  // namespace driftfield
