#include "core/estimation/state_space/state_space_estimator.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <string>
#include <utility>

#include "core/data/complete_rows.h"
#include "core/data/second_order_system.h"
#include "core/diagnostics/append_verdicts.h"
#include "core/diagnostics/censoring.h"
#include "core/diagnostics/verdicts.h"
#include "core/errors.h"
#include "core/estimation/profiles.h"
#include "core/estimation/state_space/filter_diagnostics.h"
#include "core/estimation/state_space/filter_estimate.h"
#include "core/estimation/state_space/hypothesis_selection.h"
#include "core/estimation/state_space/smoothed_rows.h"
#include "core/numerics/linear_algebra.h"
#include "core/residuals/thresholds.h"
#include "core/residuals/units.h"

namespace driftfield {
namespace {

// Values that have `order` earlier ones in their track: the fewest for a fit, and for a hidden
// state that was not asked for.
constexpr std::int64_t kMinUsableValueCount = 8;
constexpr std::int64_t kMinValueCountToSelectHiddenState = 40;
constexpr double kMinMeasurementNoiseZScore = 3;

std::function<void()> MakeFilterCheckpoint(const Progress& progress) {
  return [&progress] {
    if (progress) progress("fitting a state-space model", 0.5);
  };
}

std::vector<ExclusionInterval> DetectClipping(const Dataset& dataset, double median_step) {
  const CompleteRows complete_rows(dataset);
  if (complete_rows->counts().steps == 0) return {};
  const Index d = dataset.system().dimension();
  SdeIterate iterate{BuildUnits(complete_rows->system())};
  iterate.units.front().drift.coefficients.resize(0, d);
  iterate.estimator_state.settings.median_time_step = median_step;
  iterate.estimator_state.settings.median_jump_size.setZero(d);
  std::vector<ExclusionInterval> ranges = DetectCensoring(DatasetSample(*complete_rows), iterate);
  std::erase_if(ranges, [](const ExclusionInterval& range) {
    return range.censoring != Censoring::kClipped;
  });
  return ranges;
}

// Few appended rows rarely show a limit, so the earlier ranges remain.
void AddClippedRanges(const std::vector<ExclusionInterval>& detected,
                      std::vector<ExclusionInterval>& ranges) {
  constexpr double kMaxShiftPerRadius = 0.1;
  for (const ExclusionInterval& range : detected) {
    const auto has_same_limit = [&](const ExclusionInterval& known) {
      return known.coordinate == range.coordinate &&
             std::abs(known.center - range.center) <= kMaxShiftPerRadius * known.radius;
    };
    if (std::ranges::none_of(ranges, has_same_limit)) ranges.push_back(range);
  }
}

std::int64_t CountUsableValues(const FilterProblem& problem, const Hypothesis& hypothesis) {
  const int index = hypothesis.order == 2 || hypothesis.has_colored_noise ? 1 : 0;
  std::int64_t count = INT64_MAX;
  for (const CoordinateSummary& coordinate : problem.coordinates)
    count = std::min(count, coordinate.usable_value_counts[index]);
  return count;
}

std::string DescribeHypothesis(const Hypothesis& hypothesis) {
  return fmt::format("{}{}",
                     hypothesis.order == 2          ? "second order"
                     : hypothesis.has_colored_noise ? "first order with colored noise"
                                                    : "first order",
                     hypothesis.exposure > 0
                         ? fmt::format(" and an exposure of {:.4g}", hypothesis.exposure)
                         : "");
}

// In order of preference.
std::vector<Hypothesis> ListHypotheses(const System& system, const FitOptions& options,
                                       const FilterProblem& problem) {
  const double exposure = options.exposure.value_or(0);
  const double min_step = problem.source.min_step;
  const bool fits_between_rows =
      (1 + kFullExposureTolerance) * min_step > (exposure > 0 ? exposure : problem.median_step);
  if (exposure > 1.001 * problem.median_step || (exposure > 0 && !fits_between_rows)) {
    throw InvalidArgument(
        "exposure: {} is longer than the time between rows (median {:.6g}, shortest {:.6g})",
        exposure, problem.median_step, min_step);
  }
  const bool is_colored = options.noise_model == NoiseModel::kColored;
  const Hypothesis requested{std::max(options.order, 1), is_colored, exposure};
  if (const std::int64_t count = CountUsableValues(problem, requested);
      count < kMinUsableValueCount) {
    throw FailedPrecondition(
        "the tracks are too short for {}: it needs at least {} values of each coordinate that "
        "follow {} in their track, and there are {}",
        DescribeHypothesis(requested), kMinUsableValueCount,
        requested.order == 2 || is_colored ? "two others" : "another", count);
  }
  std::vector<Hypothesis> hypotheses = {requested};
  if (requested.order == 2 || is_colored ||
      CountUsableValues(problem, {.order = 2}) < kMinValueCountToSelectHiddenState)
    return hypotheses;
  if (!options.exposure && fits_between_rows)
    hypotheses.push_back({.exposure = problem.median_step});
  if (system.dimension() > kMaxSecondOrderCoordinates) return hypotheses;
  if (options.order == 0 && !FindVelocityNameCollision(system))
    hypotheses.push_back({2, false, exposure});
  if (options.noise_model == NoiseModel::kAuto) hypotheses.push_back({1, true, exposure});
  return hypotheses;
}

// A clause that follows "since".
std::string DescribeIneligibility(Ineligibility ineligibility) {
  switch (ineligibility) {
    case Ineligibility::kWhiteInnovations:
      return "the innovations of a preferred model are uncorrelated";
    case Ineligibility::kNoiselessFit:
      return "the first-order drift leaves almost no noise to explain";
    case Ineligibility::kTooSmoothForExposure:
      return "the innovations are more autocorrelated than an exposure can explain";
    case Ineligibility::kUnstableFit:
      return "it has no stable fit";
    case Ineligibility::kConstantColoredNoise:
      return "its correlation time is longer than the record";
    case Ineligibility::kDeterministicDrift:
      return fmt::format(
          "the record is short and the first-order drift explains over {:.0f}% of the increments, "
          "so an error in the drift's form could give the same evidence",
          100 * kThresholds.deterministic_explained_fraction);
    case Ineligibility::kNone:
      break;
  }
  return "that is under the selection margin";
}

std::string DescribeSelection(const std::vector<Hypothesis>& hypotheses,
                              const HypothesisSelection& selection) {
  const std::string selected = DescribeHypothesis(hypotheses[selection.index]);
  if (hypotheses.size() == 1)
    return fmt::format(
        "Fitted {} with a Kalman filter; the options and the data allow no other model.", selected);
  std::map<Ineligibility, std::vector<std::string>> rivals;
  for (std::size_t i = 0; i < hypotheses.size(); ++i) {
    if (i == selection.index) continue;
    const double difference = selection.evidences[i] - selection.evidences[selection.index];
    rivals[selection.ineligibilities[i]].push_back(
        DescribeHypothesis(hypotheses[i]) +
        (std::isfinite(difference) ? fmt::format(" {:+.0f}", difference) : ""));
  }
  std::string text = fmt::format("Selected {}.", selected);
  for (const auto& [ineligibility, names] : rivals) {
    if (ineligibility == Ineligibility::kNone) {
      text += fmt::format(
          " Log evidence relative to it: {}. Simpler models are preferred: an exposure must gain "
          "over {} and a hidden state over {}, or more under heavy tails.",
          fmt::join(names, "; "), kExposureMargin, kHiddenStateMargin);
    } else {
      text += fmt::format(" Excluded {}{}, since {}.", fmt::join(names, "; "),
                          ineligibility == Ineligibility::kDeterministicDrift
                              ? " whatever the relative log evidence"
                              : "",
                          DescribeIneligibility(ineligibility));
    }
  }
  return text;
}

std::string DescribeRejectedHiddenState(const std::vector<Hypothesis>& hypotheses,
                                        const HypothesisSelection& selection) {
  if (!selection.rejected_index) return {};
  const std::size_t i = *selection.rejected_index;
  return fmt::format(
      "The data may have a hidden state: {} has {:.0f} more log evidence than {}. It was not "
      "selected, since {}. The drift and the diffusion may be wrong beyond their standard errors. "
      "Compare with a fit that has {}.",
      DescribeHypothesis(hypotheses[i]),
      selection.evidences[i] - selection.evidences[selection.index],
      DescribeHypothesis(hypotheses[selection.index]),
      DescribeIneligibility(selection.ineligibilities[i]),
      hypotheses[i].order == 2 ? "--order 2 (in Python, order=2)"
                               : "--noise-model colored (in Python, noise_model=\"colored\")");
}

bool HasClearMeasurementNoise(const FilterFit& fit) {
  const std::optional<Matrix> root = ComputeInverseCholesky(fit.last_step.noise_gram);
  for (Index k = 0; root && k < root->cols(); ++k) {
    const NoiseParameter::Kind kind = fit.iterate.noise_parameters[k].kind;
    const bool is_measurement = kind == NoiseParameter::Kind::kMeasurementVariance ||
                                kind == NoiseParameter::Kind::kRelativeVariance;
    if (is_measurement && root->col(k).norm() * kMinMeasurementNoiseZScore < 1) return true;
  }
  return false;
}

}  // namespace

void AddHiddenStateWarning(const std::string& warning, std::vector<Verdict>& verdicts) {
  if (warning.empty()) return;
  auto memory = std::ranges::find(verdicts, VerdictKind::kMemory, &Verdict::kind);
  if (memory == verdicts.end()) memory = verdicts.insert(memory, {VerdictKind::kMemory});
  memory->message += (memory->message.empty() ? "" : " ") + warning;
}

StateSpaceEstimate EstimateStateSpace(const Dataset& dataset, const FitOptions& options,
                                      const Progress& progress, const RefitFunction& refit) {
  const System& system = dataset.system();
  FilterProblem problem{.source = MakeRowSource(dataset),
                        .median_step = ComputeMedianTimeStep(dataset),
                        .checkpoint = MakeFilterCheckpoint(progress)};
  problem.source.clipped_ranges = DetectClipping(dataset, problem.median_step);
  problem.coordinates = SummarizeCoordinates(system, problem.source);
  problem.covariates = SummarizeCovariates(dataset);
  for (const auto& [name, sd] : options.measurement_sds) {
    const auto index =
        std::ranges::find(system.coordinates, name, &Coordinate::name) - system.coordinates.begin();
    problem.coordinates[index].known_measurement_sd = sd;
  }
  const std::vector<Hypothesis> hypotheses = ListHypotheses(system, options, problem);
  HypothesisSelection selection = SelectHypothesis(problem, hypotheses);
  if (selection.fit.is_degenerate) {
    throw FailedPrecondition(
        "the fit of {} diverged: its dynamics became too fast for the median time step {:.3g}; fit "
        "first order with white noise, or reduce the time step",
        DescribeHypothesis(hypotheses[selection.index]), problem.median_step);
  }
  FilterFit fit = FinishFit(problem, std::move(selection.fit));
  if (refit) fit = refit(problem, std::move(fit));
  fit.iterate.clipped_ranges = problem.source.clipped_ranges;
  Estimate estimate = BuildEstimate(system, fit, problem.median_step);
  estimate.verdicts =
      BuildVerdicts(system, DiagnoseFilterFit(system, problem, fit, estimate.equations));
  std::string warning = DescribeRejectedHiddenState(hypotheses, selection);
  AddHiddenStateWarning(warning, estimate.verdicts);
  estimate.selection = DescribeSelection(hypotheses, selection);
  const bool differs = selection.index > 0 || HasClearMeasurementNoise(fit);
  return {std::move(estimate), std::move(fit.iterate), differs, std::move(warning)};
}

StateSpaceEstimate ExtendStateSpace(StateSpaceEstimate previous, const Dataset& dataset,
                                    const Progress& progress) {
  const System& system = dataset.system();
  AddClippedRanges(DetectClipping(dataset, previous.iterate.median_step),
                   previous.iterate.clipped_ranges);
  FilterProblem problem{.source = MakeRowSource(dataset, previous.iterate),
                        .median_step = previous.iterate.median_step,
                        .checkpoint = MakeFilterCheckpoint(progress)};
  FilterFit fit{previous.iterate};
  WidenFeatureRanges(problem.source, progress, fit.iterate);
  const std::vector<std::optional<StructuralBreak>> breaks =
      TestBreaksAtAppend(problem, fit.iterate);
  fit = FinishFit(problem, std::move(fit));

  Estimate estimate = BuildEstimate(system, fit, problem.median_step);
  estimate.selection = previous.estimate.selection;
  for (std::size_t i = 0; i < estimate.equations.size(); ++i) {
    // These are means over the rows, of which the new ones are a small part.
    const Equation& before = previous.estimate.equations.at(i);
    estimate.equations[i].explained_share = before.explained_share;
    if (before.measurement_error_scale > 0 || before.relative_measurement_sd > 0)
      estimate.equations[i].measurement_variance = before.measurement_variance;
  }
  Diagnostics diagnostics = DiagnoseFilterFit(system, problem, fit, estimate.equations);
  bool has_break = false;
  for (std::size_t j = 0; j < breaks.size(); ++j) {
    if (breaks[j]) diagnostics.outputs[j].structural_break = breaks[j];
    has_break |= breaks[j].has_value();
  }
  estimate.verdicts =
      MergeAppendVerdicts(previous.estimate.verdicts, BuildVerdicts(system, diagnostics),
                          static_cast<double>(dataset.counts().steps), has_break);
  estimate.long_step_count += previous.estimate.long_step_count;
  estimate.outlier_step_count += previous.estimate.outlier_step_count;
  return {std::move(estimate), std::move(fit.iterate)};
}

}  // namespace driftfield
