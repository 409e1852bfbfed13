// The conditions under which an append can continue from a model's append state.
#pragma once

#include "core/model/model_data.h"
#include "core/regression/regression_state.h"

namespace driftfield {

// Throws FieldError.
void ValidateCandidateModels(const CandidateModels& candidates, Index feature_count);

// Checks `*model.append_state`, and throws FieldError. The rest of the model must be valid.
void ValidateAppendState(const ModelData& model);

}  // namespace driftfield
