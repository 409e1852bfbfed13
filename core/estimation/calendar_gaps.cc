#include "core/estimation/calendar_gaps.h"

#include <fmt/format.h>

#include <algorithm>

#include "core/errors.h"
#include "core/estimation/auto_estimator.h"
#include "core/estimation/checks.h"

namespace driftfield {

Vector ComputeTotalTimeFactors(const ResidualTestResults& test_results) {
  std::vector<double> factors;
  for (const std::vector<OutputTestResults>& outputs : test_results.outputs) {
    for (const OutputTestResults& output : outputs) {
      const TestResult& deficit = output.variance_deficit;
      factors.push_back(deficit.IsSignificant() ? 1 / deficit.statistic : 1);
    }
  }
  return Vector::Map(factors.data(), std::ssize(factors));
}

void AddCalendarGapVerdict(const Dataset& complete_rows, const StateSpaceIterate& iterate,
                           const Estimate* direct, const Progress& progress,
                           std::vector<Verdict>& verdicts) {
  constexpr double kMinMeanOverMedianStep = 1.1;
  const DatasetCounts& counts = complete_rows.counts();
  if (iterate.order != 1 || counts.duration <= kMinMeanOverMedianStep * iterate.median_step *
                                                   static_cast<double>(counts.steps))
    return;
  std::vector<Verdict> direct_verdicts;
  try {
    CheckDataset(complete_rows);
    direct_verdicts =
        direct ? direct->verdicts : EstimateAuto(complete_rows, progress).estimate.verdicts;
  } catch (const Error& error) {
    // A filter can fit data that have too few complete rows for a direct fit.
    if (error.code() != ErrorCode::kFailedPrecondition &&
        error.code() != ErrorCode::kInvalidArgument)
      throw;
  }
  const auto found =
      std::ranges::find(direct_verdicts, VerdictKind::kUnevenSampling, &Verdict::kind);
  if (found == direct_verdicts.end()) return;
  verdicts.push_back(
      {VerdictKind::kUnevenSampling, found->subjects,
       fmt::format("Long steps hold less variance than their length implies for {}. If the process "
                   "pauses in gaps, such as weekends, the Kalman filter of this fit does not allow "
                   "for that: the diffusion and any measurement noise are then wrong beyond their "
                   "standard errors. Use a time that skips the gaps, such as a count of trading "
                   "days.",
                   fmt::join(found->subjects, ", "))});
}

}  // namespace driftfield
