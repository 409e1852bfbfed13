#include "core/diagnostics/verdicts.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <string_view>

#include "core/diagnostics/moment_tests.h"
#include "core/residuals/thresholds.h"

namespace driftfield {
namespace {

constexpr std::size_t kMaxListedItems = 6;

// What one output shows, or nothing if the verdict does not apply to it.
using Evidence = std::optional<std::string>;

std::string FormatList(std::vector<std::string> items) {
  if (items.size() > kMaxListedItems) {
    items[kMaxListedItems - 1] = fmt::format("{} more", items.size() - kMaxListedItems + 1);
    items.resize(kMaxListedItems);
  }
  return fmt::format("{}", fmt::join(items, ", "));
}

// Three significant digits, but no exponent for a chi-square in the thousands.
std::string FormatStatistic(double value) {
  return value >= 100 && value < 1e6 ? fmt::format("{:.0f}", value) : fmt::format("{:.3g}", value);
}

std::string FormatTest(std::string_view statistic_name, const TestResult& test) {
  return fmt::format("{} {}, threshold {}", statistic_name, FormatStatistic(test.statistic),
                     FormatStatistic(test.threshold));
}

Evidence DescribeMeasurementNoise(const OutputDiagnostics& output) {
  if (output.measurement_variance == 0) return {};
  std::string text =
      fmt::format("standard deviation {:.3g}", std::sqrt(output.measurement_variance));
  if (output.measurement_fraction.IsSignificant()) {
    text +=
        fmt::format("; {}, so the diffusion is only a rough upper limit",
                    FormatTest("fraction of the residual variance", output.measurement_fraction));
  }
  if (output.diffusion_relative_error.IsSignificant())
    text +=
        "; the diffusion is not significantly different from zero, so it is only a rough upper "
        "limit";
  return text;
}

Evidence DescribeAutocorrelation(const OutputDiagnostics& output) {
  if (output.lag1_autocorrelation.IsSignificant())
    return FormatTest("lag-1 autocorrelation", output.lag1_autocorrelation);
  if (output.max_autocorrelation.IsSignificant())
    return FormatTest("largest absolute autocorrelation", output.max_autocorrelation);
  if (output.long_run_variance.IsSignificant())
    return FormatTest("long-run variance ratio", output.long_run_variance);
  if (!output.lag_dependence.IsSignificant()) return {};
  return FormatTest(
      "the drift depends on past values, as with inertia, measurement noise, a slow force or "
      "tracks that differ: chi-square",
      output.lag_dependence);
}

Evidence DescribeCoarseSampling(const OutputDiagnostics& output) {
  if (const TestResult& test = output.decorrelation; test.IsSignificant()) {
    if (1 - test.statistic < test.threshold - 1 - 3 / std::sqrt(test.sample_count)) {
      return fmt::format(
          "successive rows are anticorrelated, as with differenced data or an oscillation near the "
          "sampling rate, so the drift and the diffusion are meaningless: lag-1 autocorrelation "
          "{:.2f}",
          1 - test.statistic);
    }
    return fmt::format(
        "successive rows are nearly independent: lag-1 autocorrelation {:.2f}, threshold {:.2f}",
        1 - test.statistic, 1 - test.threshold);
  }
  if (const TestResult& test = output.increment_size; test.IsSignificant()) {
    return fmt::format("the RMS increment is {:.0f}% of the standard deviation, threshold {:.0f}%",
                       100 * test.statistic, 100 * test.threshold);
  }
  if (!output.smoothing_bias.IsSignificant()) return {};
  return FormatTest(
      "the drift varies on the scale of one step's noise: ratio of smoothing bias to standard "
      "error",
      output.smoothing_bias);
}

Evidence DescribeZeroDrift(const OutputDiagnostics& output) {
  return output.is_drift_zero ? Evidence("") : std::nullopt;
}

Evidence DescribeNonstationarity(const OutputDiagnostics& output) {
  constexpr std::array kSegmentNames = {"the early, middle and late rows",
                                        "the start, middle and end of the tracks",
                                        "the appended rows and the earlier ones"};
  if (const std::optional<StructuralBreak>& found = output.structural_break) {
    const bool is_drift = found->quantity == StructuralBreak::Quantity::kDrift;
    return fmt::format("the {} differs between {}: {}", is_drift ? "drift" : "diffusion",
                       kSegmentNames[static_cast<std::size_t>(found->segments)],
                       FormatTest(is_drift ? "chi-square" : "variance ratio", found->test));
  }
  if (!output.volatility_clustering.IsSignificant()) return {};
  return FormatTest(
      "the residual variance differs between tracks or time segments: volatility clustering ratio",
      output.volatility_clustering);
}

Evidence DescribeVarianceDeficit(const OutputDiagnostics& output) {
  if (!output.variance_deficit.IsSignificant()) return {};
  return FormatTest("mean variance rate of the steps over that of the total time",
                    output.variance_deficit);
}

Evidence DescribePoorFit(const OutputDiagnostics& output) {
  if (output.excess_diffusion.IsSignificant())
    return FormatTest("variance of a step under the fitted diffusion over that of the increments",
                      output.excess_diffusion);
  if (!output.excess_residual.IsSignificant()) return {};
  return FormatTest("residual variance over that of the regression", output.excess_residual);
}

Evidence DescribeCensoring(const OutputDiagnostics& output) {
  std::vector<std::string> limits;
  for (const ExclusionInterval& interval : output.exclusion_intervals) {
    if (interval.censoring == Censoring::kNone) continue;
    limits.push_back(fmt::format(
        "{} at {:.5g}; steps within {:.2g} of it were excluded",
        interval.censoring == Censoring::kClipped ? "values are clipped" : "tracks are lost",
        interval.center, interval.radius));
  }
  if (limits.empty()) return {};
  return fmt::format("{}", fmt::join(limits, "; "));
}

Evidence DescribeExclusionIntervals(const OutputDiagnostics& output, bool is_reflecting) {
  std::vector<std::string> locations;
  for (const ExclusionInterval& interval : output.exclusion_intervals) {
    if (interval.is_reflecting != is_reflecting || interval.censoring != Censoring::kNone) continue;
    locations.push_back(
        is_reflecting ? fmt::format("within {:.2g} of {:.5g}", interval.radius, interval.center)
                      : fmt::format("at {:.5g}", interval.Contains(0) ? 0 : interval.center));
    const bool is_enforced = std::ranges::any_of(output.boundaries, [&](const Boundary& boundary) {
      return interval.Contains(boundary.position);
    });
    if (!is_enforced) locations.back() += ", not enforced in simulations";
  }
  if (locations.empty()) return {};
  return fmt::format("{}", fmt::join(locations, " and "));
}

Evidence DescribeAbsorbingStates(const OutputDiagnostics& output) {
  return DescribeExclusionIntervals(output, /*is_reflecting=*/false);
}

Evidence DescribeReflectingBoundaries(const OutputDiagnostics& output) {
  return DescribeExclusionIntervals(output, /*is_reflecting=*/true);
}

std::optional<Verdict> BuildOutlierVerdict(const Diagnostics& diagnostics) {
  Verdict verdict{VerdictKind::kOutliers};
  for (const OutputDiagnostics& output : diagnostics.outputs) {
    if (output.is_pure_jump) verdict.subjects.push_back(output.name);
  }
  std::vector<std::string> paragraphs;
  if (!verdict.subjects.empty()) {
    paragraphs.push_back(fmt::format(
        "Most increments of {} are exactly zero, as with counts, switches or coarse rounding. The "
        "drift and the diffusion give the mean and the variance of the jumps per unit time, and "
        "simulations do not include jumps.",
        FormatList(verdict.subjects)));
  }
  std::vector<std::string> jump_items;
  for (const OutputDiagnostics& output : diagnostics.outputs) {
    if (!output.jumps) continue;
    verdict.subjects.push_back(output.name);
    jump_items.push_back(fmt::format("{} (rate {:.3g})", output.name, output.jumps->rate));
  }
  if (!jump_items.empty()) {
    paragraphs.push_back(fmt::format(
        "There are jumps or heavy tails in {}. The model includes them, at a constant rate, and so "
        "do simulations. The drift, its fixed points and the diffusion describe the motion between "
        "the jumps.",
        FormatList(jump_items)));
  }
  if (diagnostics.outlier_step_count > 0) {
    paragraphs.push_back(fmt::format(
        "The data contain outliers (glitches, values far outside the range of the others, or "
        "residuals above {} standard deviations that the model does not describe as jumps): {} "
        "steps at or next to them were excluded or given little weight. Simulations do not include "
        "them.",
        kThresholds.outlier_z_score, diagnostics.outlier_step_count));
  }
  if (paragraphs.empty()) return {};
  verdict.message = fmt::format("{}", fmt::join(paragraphs, " "));
  return verdict;
}

std::optional<Verdict> BuildStructureVerdict(const System& system, const Diagnostics& diagnostics) {
  if (system.structure.empty()) return {};
  Verdict verdict{VerdictKind::kWrongStructure};
  const auto get_name = [&](int coordinate) { return system.coordinates[coordinate].name; };
  std::vector<std::string> heterogeneous_sites;
  // The first output that fails a test supplies its statistic.
  Evidence heterogeneity;
  Evidence autocorrelation;
  Evidence cross_correlation;
  for (const OutputDiagnostics& output : diagnostics.outputs) {
    const auto& [coordinates, test] = output.site_heterogeneity;
    for (const int coordinate : coordinates) heterogeneous_sites.push_back(get_name(coordinate));
    if (!heterogeneity && !coordinates.empty()) heterogeneity = FormatTest("chi-square", test);
    const Evidence own_autocorrelation = DescribeAutocorrelation(output);
    if (!autocorrelation) autocorrelation = own_autocorrelation;
    if (!cross_correlation && output.cross_site_variance.IsSignificant())
      cross_correlation = FormatTest("variance ratio of their sum", output.cross_site_variance);
    if (own_autocorrelation || !coordinates.empty()) verdict.subjects.push_back(output.name);
  }
  std::vector<std::string> dependences;
  for (const MissingInput& missing : diagnostics.missing_inputs) {
    const std::string name = get_name(missing.coordinate);
    dependences.push_back(missing.input == missing.coordinate
                              ? fmt::format("{} depends on its own value", name)
                              : fmt::format("{} drives {}", get_name(missing.input), name));
  }

  std::vector<std::string> findings;
  if (!dependences.empty()) {
    findings.push_back(
        fmt::format("inputs seem to be missing ({}; {})", FormatList(dependences),
                    FormatTest("largest chi-square", diagnostics.missing_inputs.front().test)));
  }
  if (heterogeneity) {
    findings.push_back(fmt::format("some coordinates may not follow their unit's drift ({}; {})",
                                   FormatList(heterogeneous_sites), *heterogeneity));
  }
  if (dependences.empty() && autocorrelation) {
    findings.push_back(fmt::format(
        "the residuals are autocorrelated, as when an input is missing ({})", *autocorrelation));
  }
  if (dependences.empty() && cross_correlation) {
    findings.push_back(fmt::format(
        "a unit's coordinates have correlated noise or a common hidden input ({}), which the "
        "standard errors include but simulations do not",
        *cross_correlation));
  }
  if (findings.empty()) return {};
  verdict.message = fmt::format(
      "The data contradict the declared structure: {}. The drift is then only an average over the "
      "omitted variables. Add the inputs, or give those coordinates a unit of their own.",
      fmt::join(findings, "; "));
  return verdict;
}

}  // namespace

std::vector<Verdict> BuildVerdicts(const System& system, const Diagnostics& diagnostics) {
  std::vector<Verdict> verdicts;
  // The message is "FINDING name (evidence), name (evidence). CONSEQUENCE".
  const auto add_verdict = [&](VerdictKind kind, Evidence (*describe)(const OutputDiagnostics&),
                               std::string_view finding, std::string_view consequence) {
    Verdict verdict{kind};
    std::vector<std::string> items;
    for (const OutputDiagnostics& output : diagnostics.outputs) {
      const Evidence evidence = describe(output);
      if (!evidence) continue;
      verdict.subjects.push_back(output.name);
      items.push_back(output.name + (evidence->empty() ? "" : " (" + *evidence + ")"));
    }
    if (items.empty()) return;
    verdict.message = fmt::format("{} {}. {}", finding, FormatList(items), consequence);
    verdicts.push_back(std::move(verdict));
  };
  add_verdict(VerdictKind::kMeasurementNoise, DescribeMeasurementNoise,
              "There is measurement noise in",
              "The drift and the diffusion are corrected for it, assuming that it is independent "
              "from row to row. An uncorrected regression would overestimate both. Motion much "
              "faster than the sampling has the same effect.");
  add_verdict(VerdictKind::kMemory, DescribeAutocorrelation,
              "The model does not describe these data: the residuals are autocorrelated "
              "(non-Markovian) for",
              "A hidden coordinate, smoothing or inertia that the model lacks can cause this. The "
              "standard errors allow for it, but the drift and the diffusion hold for this time "
              "step only. Add the missing coordinate, such as a velocity. After appends, a new fit "
              "of all rows may select another order.");
  add_verdict(VerdictKind::kCoarseSampling, DescribeCoarseSampling,
              "The sampling is coarse for the motion of",
              "The fit allows for motion within a step, but finer detail is not resolved, and "
              "faster motion could give the same data. The standard errors include this only "
              "approximately. Sample more often if you can.");
  if (std::optional<Verdict> verdict = BuildOutlierVerdict(diagnostics))
    verdicts.push_back(*std::move(verdict));
  add_verdict(VerdictKind::kNoDrift, DescribeZeroDrift,
              "The drift is not significantly different from zero for",
              fmt::format("No selected term reaches the threshold of {:.1f} standard errors, so a "
                          "random walk explains these data as well. Read the standard errors as "
                          "bounds on the drift, and draw no conclusion from its sign or its fixed "
                          "points.",
                          ComputeTermZScoreThreshold(system)));
  add_verdict(VerdictKind::kChangingDynamics, DescribeNonstationarity, "The dynamics change for",
              "The model is an average over all the data, and may describe no segment of them. "
              "Fit the segments separately.");
  if (std::optional<Verdict> verdict = BuildStructureVerdict(system, diagnostics))
    verdicts.push_back(*std::move(verdict));
  add_verdict(
      VerdictKind::kResting, DescribeAbsorbingStates, "There is an absorbing or sticky state in",
      fmt::format(
          "Steps that start within {:g} standard deviations of it were excluded. "
          "The drift and the diffusion describe the motion elsewhere. "
          "Simulations stay in a state that no step leaves or crosses, and ignore any other.",
          kThresholds.absorbing_radius));
  add_verdict(VerdictKind::kWall, DescribeReflectingBoundaries, "There is a reflecting boundary in",
              "Steps that start in that range were excluded, so the drift there is an "
              "extrapolation without the boundary's force. Simulations enforce a boundary "
              "that no step crosses. If that range is under twice the RMS increment, other steps "
              "are reflected too, and the diffusion is too low.");
  add_verdict(VerdictKind::kWall, DescribeCensoring, "The data are censored at a limit of",
              "A saturating sensor or the edge of a field of view can cause this. The drift and "
              "the diffusion near the limit are extrapolations, and simulations pass through it.");
  add_verdict(
      VerdictKind::kUnevenSampling, DescribeVarianceDeficit,
      "Long steps hold less variance than their length implies for",
      "Gaps in which the process pauses, such as weekends, can cause this, and so can errors in "
      "the times, or rows that are recorded when the value moves. The diffusion is the total "
      "variance over the total time. If the times depend on the values, both it and the drift may "
      "be biased beyond their standard errors: use rows at times that were fixed in advance.");
  add_verdict(VerdictKind::kPoorFit, DescribePoorFit,
              "The model predicts its own data worse than a linear regression does for",
              "The fit has not converged to a usable result. Check the data for extreme or "
              "repeated values.");
  if (diagnostics.has_too_few_step_pairs) {
    verdicts.push_back(
        {VerdictKind::kUnchecked,
         {},
         "Measurement noise, inertia and other autocorrelation could not be checked, since too few "
         "steps follow another step of their track. Any of them would bias the drift and the "
         "diffusion beyond their standard errors. Record longer tracks or, if the noise or the "
         "order is known, declare it."});
  }
  return verdicts;
}

void SetDuplicatesVerdict(std::int64_t duplicate_row_count, std::vector<Verdict>& verdicts) {
  std::erase_if(verdicts,
                [](const Verdict& verdict) { return verdict.kind == VerdictKind::kDuplicates; });
  if (duplicate_row_count == 0) return;
  verdicts.push_back({VerdictKind::kDuplicates,
                      {},
                      fmt::format("{} rows repeat runs of earlier rows exactly, as when a track or "
                                  "a file is given twice. Each run was used once.",
                                  duplicate_row_count)});
}

Verdict MakeLinearFallbackVerdict(std::string_view cause) {
  return {
      VerdictKind::kPoorFit,
      {},
      fmt::format("This is a linear drift with a constant diffusion, since the search for other "
                  "terms failed: {}. The true drift may be nonlinear beyond the standard errors.",
                  cause)};
}

void AddSecondOrderAdvice(std::vector<Verdict>& verdicts) {
  auto memory = std::ranges::find(verdicts, VerdictKind::kMemory, &Verdict::kind);
  if (memory == verdicts.end()) memory = verdicts.insert(memory, {VerdictKind::kMemory});
  memory->message += std::string(memory->message.empty() ? "" : " ") +
                     "With the appended rows, second order has more evidence than first order. An "
                     "append keeps a model's order, so refit all rows to get that model.";
}

}  // namespace driftfield
