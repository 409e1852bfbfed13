// Detects rows that were recorded whenever a value had moved, as by a logger with a deadband.
#pragma once

#include <optional>

#include "core/data/dataset.h"
#include "driftfield/description.h"

namespace driftfield {

// The verdict, if the time steps vary and some coordinate moves both ways but never by little.
std::optional<Verdict> DetectEventSampling(const Dataset& dataset);

}  // namespace driftfield
