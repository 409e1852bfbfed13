// One iteration of the solver: a pass over the data, and then the regressions on its statistics.
#pragma once

#include "core/estimation/fit_state.h"

namespace driftfield {

struct IterationSummary {
  double drift_change = 0;  // The maximum chi-square between an output's old and new drift.
  bool has_diffusion_changed = false;       // By enough to change the drift's weights.
  bool has_residual_model_changed = false;  // Another discretization or measurement model.
  bool is_divergent = false;                // The old drift was too fast for the time steps.
};

struct IterationResult {
  FitState state;
  IterationSummary summary;
};

// Accumulates the residuals of `state.iterate`, and updates each unit's diffusion and then drift.
IterationResult RunIteration(const IterationContext& context, const IterationOptions& options,
                             FitState state);

}  // namespace driftfield
