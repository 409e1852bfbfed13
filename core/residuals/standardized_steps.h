// A chunk's residuals before any RobustLoss is applied.
#pragma once

#include <memory>

#include "core/residuals/jump_mixture.h"
#include "core/residuals/residual_model.h"

namespace driftfield {

struct StandardizedSteps {
  std::unique_ptr<const ResidualModel> model;
  StepBatch batch;
  StepVariances variances;
  Residuals residuals;     // Gaps, values out of bounds and steps at boundaries have weight 0.
  Vector max_innovations;  // Each coordinate's maximum |innovation|.
  Matrix diffusion;        // D at the evaluation points. Empty unless jumps are allowed.

  // The innovations of `coordinate`. `reference_diffusion` is as in Jumps.
  JumpSteps GetJumpSteps(Index coordinate, double reference_diffusion) const;
};

// `allows_jumps` applies CorrectForDiscontinuities. The result refers to `iterate` and `chunk`.
StandardizedSteps StandardizeSteps(const SdeIterate& iterate,
                                   const CoordinateBounds& outlier_bounds, const Chunk& chunk,
                                   bool allows_jumps);

}  // namespace driftfield
