// The loss of one coordinate's standardized residuals z, which limits the influence of their tails.
//
//   TruncatedLoss    z^2 / 2, and constant for an isolated |z| above outlier_z_score
//   PureJumpLoss     z^2 / 2, and constant only for an increment far above the typical jump
//   JumpMixtureLoss  -log p(z) under the fitted jumps, and constant for a glitch
#pragma once

#include <memory>

#include "core/residuals/standardized_steps.h"

namespace driftfield {

// Implementations are immutable and thread-safe.
class RobustLoss {
 public:
  virtual ~RobustLoss() = default;

  // Replaces the column `coordinate` of the residuals by the loss's scores, scaled to keep the
  // contract of Residuals. A step at which the loss is constant is masked as an outlier.
  virtual void Apply(Index coordinate, StandardizedSteps& steps) const = 0;

  // Whether the scores have light tails, so that a large sum of squares indicates a wrong D.
  virtual bool HasLightTails() const { return true; }
};

// The result refers to `iterate`.
std::unique_ptr<const RobustLoss> MakeRobustLoss(const SdeIterate& iterate, std::size_t unit,
                                                 std::size_t output);

// Applies each coordinate's loss.
void ApplyRobustLosses(StandardizedSteps& steps);

}  // namespace driftfield
