// Validates an append's header against the system and the options of the stored model.
#pragma once

#include "driftfield/description.h"
#include "driftfield/v1/fit.pb.h"

namespace driftfield::server {

// Whatever the header sets must equal the model's; what it leaves unset is inherited. Throws an
// Error that names the first difference.
void CheckAppend(const v1::FitHeader& header, const Description& model);

}  // namespace driftfield::server
