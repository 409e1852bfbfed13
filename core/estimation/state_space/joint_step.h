// One Gauss-Newton step for the drift and the noise parameters together, with term selection.
#pragma once

#include <optional>
#include <vector>

#include "core/estimation/state_space/state_space_iterate.h"
#include "core/regression/given_equations.h"

namespace driftfield {

struct StepOptions {
  bool fits_drift = true;
  bool is_final = false;  // Also averages over models, and gives standard errors.
};

// One output's regression, with the other outputs and the noise parameters integrated out.
struct OutputRegression {
  BinnedSamples samples;  // They set only the scales of the prior.
  GivenEquations equations;
  RegressionResult result;
  std::optional<Expansion> remaining_step;  // Set if the iterations ended before they converged.
};

struct JointStep {
  Vector step;  // Laid out as in QuadraticModel.
  std::vector<OutputRegression> regressions;
  Matrix noise_gram;          // The noise parameters' information, with the drift integrated out.
  double chi_square = 0;      // step' gram step.
  double predicted_gain = 0;  // In log-likelihood.
  double occam_penalty = 0;   // The log-likelihood less the log evidence of the selected drift.
};

// `quadratic` must include the iterate's earlier rows.
JointStep ComputeJointStep(const StateSpaceIterate& iterate, QuadraticModel quadratic,
                           const StepOptions& options);

}  // namespace driftfield
