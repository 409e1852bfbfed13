// The solver's current drift and diffusion, evaluated on whole states. Unlike a finished model it
// has no restoring force outside the data: features are clamped near their range instead.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "core/model/unit.h"
#include "core/residuals/estimator_state.h"

namespace driftfield {

// `states` holds n points, covariates included. The drift and the diffusion at them are n x d.
struct SdeIterate {
  std::vector<Unit> units;
  EstimatorState estimator_state;

  Index dimension() const { return estimator_state.settings.measurement_variance.size(); }

  // Splits a unit's sites into groups whose `row_count` rows each fill a cache-sized block.
  std::vector<std::span<const Site>> GroupSites(std::size_t unit, Index row_count) const;

  // The features of `inputs`, which has one column per input of the unit.
  Matrix ComputeFeatures(std::size_t unit, MatrixView inputs) const;

  // The features of StackSiteInputs(states, sites).
  Matrix ComputeFeatures(std::size_t unit, std::span<const Site> sites, MatrixView states) const;

  Matrix ComputeDrift(MatrixView states) const;

  // V - sum_j measurement_variance_j V_jj / 2, whose mean over the measurement noise is the drift
  // at the true state, to second order.
  Matrix ComputeDeconvolvedDrift(MatrixView states) const;

  // The diagonal of D.
  Matrix ComputeDiffusion(MatrixView states) const;
};

// The index, among the unit's inputs, of the coordinate of `output`.
std::optional<int> FindSelfInputIndex(const Unit& unit, std::size_t output);

// Each site's input columns of `states`, stacked vertically.
Matrix StackSiteInputs(MatrixView states, std::span<const Site> sites);

// Each site's column of `values` for `output`, stacked vertically.
Vector StackSiteOutputs(MatrixView values, std::span<const Site> sites, Index output);

// One row per row of `features`, and one column per output.
Matrix EvaluateField(const Field& field, MatrixView features);

// exp(log_diffusion), with the exponent clamped so that weights do not overflow.
Matrix EvaluateDiffusion(const Field& log_diffusion, MatrixView features);

inline Field MakeConstantField(const Vector& values) { return {{kConstant}, values.transpose()}; }

}  // namespace driftfield
