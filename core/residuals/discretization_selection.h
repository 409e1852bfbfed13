// Selects between the quadrature and the flow, by the quadrature's error on the current drift.
#pragma once

#include "core/residuals/pass_statistics.h"
#include "core/residuals/state_sample.h"

namespace driftfield {

// The settings of `iterate` with `max_rate`, `max_time_step` and `rk4_substep_count` updated, for a
// dataset of `step_count` steps. A trapezoid rule stays selected. `sample` must not be empty.
ResidualSettings SelectDiscretization(const SdeIterate& iterate, const StateSample& sample,
                                      const PassStatistics& statistics, double step_count);

}  // namespace driftfield
