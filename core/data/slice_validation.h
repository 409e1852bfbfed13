// The conditions under which stored rows can be made into a dataset again.
#pragma once

#include "core/data/dataset_slice.h"

namespace driftfield {

// Throws FieldError. `system` must be valid.
void ValidateSlice(const DatasetSlice& slice, const System& system);

}  // namespace driftfield
