#include "core/diagnostics/append_verdicts.h"

#include <algorithm>

#include "core/residuals/thresholds.h"

namespace driftfield {
namespace {

// These follow from the estimate, which depends on all rows.
bool IsRecomputedOnAppend(VerdictKind kind) { return kind == VerdictKind::kNoDrift; }

// These say how the new rows were treated, however few they are.
bool DescribesTreatment(VerdictKind kind) {
  return kind == VerdictKind::kMeasurementNoise || kind == VerdictKind::kOutliers ||
         kind == VerdictKind::kResting || kind == VerdictKind::kWall;
}

}  // namespace

std::vector<Verdict> MergeAppendVerdicts(const std::vector<Verdict>& previous,
                                         std::vector<Verdict> current, double new_step_count,
                                         bool has_break_at_append) {
  if (new_step_count < kThresholds.append_diagnostics_min_step_count) {
    std::erase_if(current, [&](const Verdict& verdict) {
      return !IsRecomputedOnAppend(verdict.kind) && !DescribesTreatment(verdict.kind) &&
             !(has_break_at_append && verdict.kind == VerdictKind::kChangingDynamics);
    });
  }
  for (const Verdict& verdict : previous) {
    if (!IsRecomputedOnAppend(verdict.kind) && !HasVerdict(current, verdict.kind))
      current.push_back(verdict);
  }
  return current;
}

}  // namespace driftfield
