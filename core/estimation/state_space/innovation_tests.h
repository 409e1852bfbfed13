// Whether a filter's innovations are white, as they are under a right model.
#pragma once

#include "core/estimation/state_space/filter_pass.h"

namespace driftfield {

struct WhitenessTest {
  double strongest_autocorrelation = 0;  // Over the lags that InnovationSums has.
  int strongest_lag = 0;
  double portmanteau_z_score = 0;  // Of the sum of the squared autocorrelations (Box and Pierce).
  // The variance of sums of many innovations over that of independent ones. It is 1 unless clearly
  // more.
  double long_run_variance_ratio = 1;
  double long_run_z_score = 0;
};

WhitenessTest TestWhiteness(const InnovationSums& sums);

// For each coordinate, the factor by which its drift's variance exceeds that under white Gaussian
// innovations: their kurtosis over 3, which also bounds the effect of a variance that D misses, and
// if asked their long-run variance ratio.
Vector ComputeVarianceInflations(const FilterStatistics& statistics, bool includes_autocorrelation);

}  // namespace driftfield
