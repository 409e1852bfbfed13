// Validates a model's order, measurement model and colored noise.
#pragma once

#include "core/model/model_data.h"

namespace driftfield {

// Throws FieldError, or Error for an invalid system. The observed system must be valid.
void ValidateStateSpaceParts(const ModelData& model);

}  // namespace driftfield
