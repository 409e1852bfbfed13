// The analysis of a model's groups as JSON, for the report and for `drift show --json`.
#pragma once

#include <nlohmann/json.hpp>

#include "driftfield/client.h"

namespace driftfield::report {

// An object with `group_test`, `group_variations`, `group_differences` and `groups`.
nlohmann::ordered_json FormatGroupAnalysis(const GroupAnalysis& analysis);

}  // namespace driftfield::report
