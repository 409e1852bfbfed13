// Artifacts of how the values were recorded, which the model's tests see only by their effects.
#pragma once

#include <vector>

#include "core/data/dataset.h"
#include "driftfield/description.h"

namespace driftfield {

// Names values that repeat over several rows, and angles that wrap without a declared period, in
// the first verdict that each can explain. It adds no verdict.
void AddRecordingArtifactAdvice(const Dataset& complete_rows, std::vector<Verdict>& verdicts);

}  // namespace driftfield
