// The residual models of exactly observed states. A step goes from x0 to x1 in time h.
#pragma once

#include "core/residuals/residual_model.h"

namespace driftfield {

// (x1 - x0) / h - the mean of V over the step, by the rules of StepMeans, at x0 + h V(x0) / 2.
// It evaluates V once per row, and is accurate while rate x step is small.
class QuadratureModel final : public ResidualModel {
 public:
  Residuals ComputeRawResiduals(const StepBatch& batch) const override;
};

// (F(x1, -h/2) - F(x0, h/2)) / h at F(x0, h/2), where F is the flow of V. It is exact without noise
// and for a linear drift. Otherwise the leading biases of the two half steps cancel.
class FlowModel final : public ResidualModel {
 public:
  // `substep_count` is the number of Runge-Kutta steps in half a time step.
  explicit FlowModel(int substep_count) : substep_count_(substep_count) {}

  Residuals ComputeRawResiduals(const StepBatch& batch) const override;
  StepVariances ComputeVariances(const StepBatch& batch, const Matrix& evaluation_points,
                                 Matrix diffusion) const override;

 private:
  int substep_count_;
};

// (x1 - x0) / h - (V(x0) + V(x1)) / 2 at x0, for steps on which the flow diverges. Its iteration
// always converges and it preserves the stationary variance, but it underestimates a mean reversion
// rate k as 2 tanh(k h / 2) / h.
class TrapezoidModel final : public ResidualModel {
 public:
  Residuals ComputeRawResiduals(const StepBatch& batch) const override;
};

// Integrates the deconvolved drift from each row of `states` over its entry of `durations`,
// while the covariates change linearly by `covariate_changes`, which is n x k.
Matrix IntegrateRk4(const SdeIterate& iterate, Matrix states, const Vector& durations,
                    int substep_count, const Matrix& covariate_changes,
                    const RowDepartures* departures = nullptr);

}  // namespace driftfield
