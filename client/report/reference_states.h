// The states that position the report's figures. None of them is written to the page.
#pragma once

#include "driftfield/client.h"

namespace driftfield::report {

// Returns the description's sample, quantized so that no value computed from it reveals a row. If
// the server withholds the sample, returns synthetic states in the model's support, made from the
// profiles. Has no rows if the data contain no complete state.
Rows GetReferenceStates(const Client& client, const ModelInfo& model);

}  // namespace driftfield::report
