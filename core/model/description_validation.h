// The conditions under which a description can be sent in a message and plotted.
#pragma once

#include "driftfield/description.h"

namespace driftfield {

// Throws FieldError. It does not check `system` and `options`, which CheckFit does.
void ValidateDescription(const Description& description);

}  // namespace driftfield
