// Tests whether the residuals depend on the time, through a cycle or a trend that the model lacks.
#pragma once

#include <string>
#include <vector>

#include "driftfield/description.h"

namespace driftfield {

// Rows of one coordinate, from any tracks and in any order.
struct TimedResiduals {
  std::string name;
  Eigen::ArrayXd times;
  Eigen::ArrayXd residuals;  // Standardized.
  Eigen::ArrayXd values;     // Of the coordinate, before the step.
};

// Adds the most significant cycle and trend, if any, to the verdict of kind kChangingDynamics, with
// the flag that declares them. Those that `system` has already are not tested.
void AddTimeDependenceVerdict(const System& system, const std::vector<TimedResiduals>& outputs,
                              double median_time_step, std::vector<Verdict>& verdicts);

}  // namespace driftfield
