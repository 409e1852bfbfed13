// Checks the options that ask for hidden states or a measurement model.
#pragma once

#include "driftfield/options.h"

namespace driftfield {

// Throws Error on an invalid value or an unsupported combination. `system` must be valid.
void CheckStateSpaceOptions(const System& system, const FitOptions& options);

}  // namespace driftfield
