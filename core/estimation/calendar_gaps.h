// Steps whose variance is not proportional to their length, as over a weekend.
#pragma once

#include <vector>

#include "core/data/dataset.h"
#include "core/diagnostics/residual_tests.h"
#include "core/estimation/estimate.h"
#include "core/estimation/state_space/state_space_iterate.h"
#include "driftfield/fit.h"

namespace driftfield {

// For each output, the factor that makes D the total variance over the total time. That is unbiased
// even if the times depend on the values, by the optional stopping theorem.
Vector ComputeTotalTimeFactors(const ResidualTestResults& test_results);

// A filter takes such steps for measurement noise. So where the steps are uneven, this tests the
// rows of a first-order `iterate` by a direct fit: `direct`, unless that is null.
void AddCalendarGapVerdict(const Dataset& complete_rows, const StateSpaceIterate& iterate,
                           const Estimate* direct, const Progress& progress,
                           std::vector<Verdict>& verdicts);

}  // namespace driftfield
