// The regressions that give one unit a new diffusion and drift from the statistics of a pass.
#pragma once

#include <vector>

#include "core/estimation/fit_state.h"

namespace driftfield {

// Vectors have one entry per output.
struct UnitDiffusionUpdate {
  Field log_diffusion;
  std::vector<RegressionState> states;
  double change = 0;  // The maximum of DiffusionUpdate::change.
};

struct UnitDriftUpdate {
  Field drift;
  std::vector<RegressionState> states;
  std::vector<RegressionResult> regressions;
  std::vector<double> variance_inflation;
  double change = 0;  // The maximum chi-square between an output's old and new drift.
};

// Throws if an output has no usable step, and no samples from an earlier fit.
UnitDiffusionUpdate ComputeDiffusionUpdate(const IterationContext& context,
                                           const IterationOptions& options, const FitState& state,
                                           std::size_t unit_index);

UnitDriftUpdate ComputeDriftUpdate(const IterationContext& context, const IterationOptions& options,
                                   const FitState& state, std::size_t unit_index);

// The depth and the axis weights of the k-d partition of a unit's feature space.
int GetUnitPartitionDepth(const Unit& unit, ModelClass model_class);
Vector ComputeUnitAxisWeights(const Unit& unit, const UnitState& state);

}  // namespace driftfield
