// The standard errors of the diffusion and of the drift's Jacobian.
#pragma once

#include "core/model/field_evaluator.h"
#include "core/model/model_data.h"

namespace driftfield {

// n x d: of D_ii. NaN if the model stores no error of the diffusion.
Matrix ComputeDiffusionErrors(const ModelData& model, FieldEvaluator& evaluator,
                              const Matrix& states);

// In the layout of `jacobians`, which FieldEvaluator::EvaluateJacobians gave at `states`.
Matrix ComputeJacobianErrors(const ModelData& model, FieldEvaluator& evaluator,
                             const Matrix& states, const Matrix& jacobians);

}  // namespace driftfield
