// The conditions under which a stored unit's noise terms can be simulated. Throws FieldError.
#pragma once

#include "core/model/unit.h"

namespace driftfield {

void ValidateNoiseTerms(const Unit& unit);

void ValidateJumps(const Jumps& jumps);

}  // namespace driftfield
