// The effects of a jump or a glitch on the residuals around it.
#pragma once

#include "core/residuals/standardized_steps.h"

namespace driftfield {

// A jump of any coordinate changes the drift of all by some dV, at an unknown time within its step.
// Removes dV from the quadrature of the neighbouring steps, which assumes a smooth drift, and adds
// dV^2 / 12 to the variance of the step itself. `residuals` are not yet standardized.
void CorrectForDiscontinuities(const StepBatch& batch, StepVariances& variances,
                               Residuals& residuals);

struct Glitches {
  Eigen::ArrayX<bool> is_glitch_step;  // The steps into, within and out of them.
  Index count = 0;
};

// A glitch is up to 3 rows that are displaced by over `min_size`, and then return. A positive
// `delay` seeks the return that many steps later, which shows how often jumps cancel by chance.
Glitches FindGlitches(const StandardizedSteps& steps, Index coordinate, double min_size,
                      Index delay = 0);

}  // namespace driftfield
