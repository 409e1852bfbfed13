// Validates a whole model, by the validation of each layer.
#pragma once

#include <optional>
#include <string>

#include "core/model/model_data.h"

namespace driftfield {

// Describes the first invalid field: its path, its value and the expected value. Returns nothing
// if the model is safe to evaluate, simulate, describe and append to.
std::optional<std::string> FindValidationError(const ModelData& model);

}  // namespace driftfield
