// The correction of a discretization for independent measurement errors in each row.
#pragma once

#include <memory>

#include "core/residuals/residual_model.h"

namespace driftfield {

// The error in a step's first row enters both that row and the residual, so a regression on the row
// is biased. This model evaluates at a prediction from the earlier rows instead (an instrumental
// variable), and averages each residual with later ones, in which the errors cancel.
class MeasurementNoiseModel final : public ResidualModel {
 public:
  explicit MeasurementNoiseModel(std::unique_ptr<const ResidualModel> discretization)
      : discretization_(std::move(discretization)) {}

  Residuals ComputeRawResiduals(const StepBatch& batch) const override;
  StepVariances ComputeVariances(const StepBatch& batch, const Matrix& evaluation_points,
                                 Matrix diffusion) const override;
  const Matrix& GetPredeterminedStates(const StepBatch& /*batch*/,
                                       const Residuals& residuals) const override {
    return residuals.evaluation_points;
  }
  void FilterResiduals(const StepBatch& batch, const StepVariances& variances,
                       Residuals& residuals) const override;

  const ResidualModel& discretization() const { return *discretization_; }

 private:
  std::unique_ptr<const ResidualModel> discretization_;
};

}  // namespace driftfield
