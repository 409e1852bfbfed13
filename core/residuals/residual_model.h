// How the steps of a track become residuals: a discretization of the SDE, and a measurement model.
#pragma once

#include <memory>

#include "core/residuals/residuals.h"
#include "driftfield/description.h"

namespace driftfield {

// The steps of one chunk. Step r goes from row r to row r + 1. `states` and `increments`
// include the covariates.
struct StepBatch {
  const SdeIterate& iterate;
  const Matrix& states;
  Vector time_steps;                          // 0 where there is no usable step.
  Vector inverse_time_steps;                  // 0 where `time_steps` is.
  Matrix increments;                          // 0 where `time_steps` is.
  Matrix drift;                               // n x d: SdeIterate::ComputeDeconvolvedDrift(states).
  const RowDepartures* departures = nullptr;  // If set, `drift` includes them.

  // n x k.
  MatrixView covariates() const { return states.rightCols(states.cols() - drift.cols()); }
  MatrixView covariate_increments() const { return increments.rightCols(covariates().cols()); }
};

StepBatch MakeStepBatch(const SdeIterate& iterate, const Chunk& chunk, Vector time_steps);

// The variance of a raw residual over a step h is 2 diffusion / h + 2 measurement / h^2.
struct StepVariances {
  Matrix diffusion;
  Matrix measurement;  // Empty without measurement noise.
  // By coordinate. A RobustLoss divides that variance by this. Empty if all are 1.
  Vector location_information;
};

// ComputeResiduals calls each method once per chunk, in the order of declaration. An implementation
// must satisfy the contract of Residuals, and is immutable and thread-safe.
class ResidualModel {
 public:
  virtual ~ResidualModel() = default;

  // Sets only `evaluation_points`, `drift_residuals` and the unstandardized `innovations`.
  virtual Residuals ComputeRawResiduals(const StepBatch& batch) const = 0;

  // `diffusion` is the diagonal of D at `evaluation_points`.
  virtual StepVariances ComputeVariances(const StepBatch& /*batch*/,
                                         const Matrix& /*evaluation_points*/,
                                         Matrix diffusion) const {
    return {std::move(diffusion), Matrix()};
  }

  // An estimate of each step's initial state that is independent of the noise in its residual, so
  // that selecting steps by it causes no bias.
  virtual const Matrix& GetPredeterminedStates(const StepBatch& batch,
                                               const Residuals& /*residuals*/) const {
    return batch.states;
  }

  // Combines consecutive residuals, after the excluded steps have been masked.
  virtual void FilterResiduals(const StepBatch& /*batch*/, const StepVariances& /*variances*/,
                               Residuals& /*residuals*/) const {}
};

// The discretization that `settings` encode.
Discretization GetDiscretization(const ResidualSettings& settings);

// The model of that discretization, with the measurement noise correction if `settings` have any.
std::unique_ptr<const ResidualModel> MakeResidualModel(const ResidualSettings& settings);

}  // namespace driftfield
