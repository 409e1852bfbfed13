// The page's data on the stationary state and the Markov test. A result that does not exist, or is
// over a limit, is replaced by {"error": its message}.
#pragma once

#include <nlohmann/json.hpp>

#include "driftfield/client.h"

namespace driftfield::report {

// `states` is the result of GetReferenceStates.
nlohmann::json FormatAnalysis(const Client& client, const ModelInfo& model, const Rows& states);

nlohmann::json FormatInterval(const IntervalEstimate& estimate);

}  // namespace driftfield::report
