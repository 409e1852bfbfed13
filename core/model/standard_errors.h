// The standard errors of a model's blended field.
#pragma once

#include "core/model/field_evaluator.h"
#include "core/model/model_data.h"

namespace driftfield {

// Near the data they are the estimator's. Where the restoring force replaces the estimate they are
// at least the size of that change, and they grow with distance. So they do outside a covariate's
// range. `states` holds n points, and `drift` the n x d blended drift at them.
Matrix ComputeStandardErrors(const ModelData& model, FieldEvaluator& evaluator,
                             const Matrix& states, const Matrix& drift);

}  // namespace driftfield
