// Detects a linear combination of the coordinates that no step changes, such as the total of a
// closed population.
#pragma once

#include <optional>

#include "core/data/dataset.h"
#include "driftfield/description.h"

namespace driftfield {

// A verdict if a sum is conserved, up to the rounding of the values. Empty under a declared
// structure. For other data it usually reads only the first chunk.
std::optional<Verdict> DetectConservedSum(const Dataset& complete_rows);

}  // namespace driftfield
