// Adds fields.
#pragma once

#include "core/basis/field.h"

namespace driftfield {

// Both have the same features and outputs.
void AddField(Field addend, Field& sum);

}  // namespace driftfield
