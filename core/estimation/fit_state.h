// The state of a fit between two iterations, and the parameters of one iteration.
#pragma once

#include <functional>
#include <vector>

#include "core/regression/given_equations.h"
#include "core/residuals/accumulator.h"

namespace driftfield {

struct FitState {
  SdeIterate iterate;
  PassStatistics statistics;                         // Of the last pass.
  std::vector<std::vector<RegressionResult>> drift;  // By unit and output.
  // By output. If not empty, `drift` solves these in place of the units' samples.
  std::vector<GivenEquations> joint_equations;
};

// What an iteration reads, besides the state.
struct IterationContext {
  const DatasetSample& sample;
  const PassPlan& plan;
  // The state before an append, whose samples are added to those of the pass. For a fit from
  // scratch it has no samples, and a step count of 0.
  const EstimatorState& previous;
  std::function<void()> checkpoint;  // Called often. It may throw.
};

enum class ModelClass {
  kGeneral,
  kSmoothFlow,  // A constant diffusion, with no boundaries and no initial outliers.
  kLinear,      // A linear drift and a constant diffusion, for which few bins suffice.
};

// The defaults are those of an iteration whose drift is already close to the solution.
struct IterationOptions {
  SearchMode search_mode = SearchMode::kRefit;
  // For a state-dependent diffusion whose residuals are noise-dominated.
  SearchMode diffusion_search_mode = SearchMode::kRefit;
  // Keep a constant diffusion constant if the residuals are dominated by unmodelled drift.
  bool defers_diffusion_search = false;
  // Select the discretization, and estimate the noise correlation.
  bool updates_discretization = true;
  bool updates_measurement_noise = true;  // If false, neither is updated.
  ModelClass model_class = ModelClass::kGeneral;
  // A weak negative autocorrelation is then measurement noise, not unmodelled mean reversion.
  bool is_drift_stable = true;
  // A positive autocorrelation is then a property of the noise, not unmodelled drift.
  bool estimates_variance_inflation = true;
};

}  // namespace driftfield
