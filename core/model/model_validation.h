// The conditions under which a model can be evaluated and simulated. Each function throws
// FieldError.
#pragma once

#include "core/model/model_data.h"

namespace driftfield {

// Checks `units` and `noise_correlation` against `description.system`, which must be valid.
void ValidateUnits(const ModelData& model);

// Checks `unit.support`. The unit's other members must be valid.
void ValidateSupport(const Unit& unit);

}  // namespace driftfield
