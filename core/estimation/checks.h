// Rejects options and datasets from which no estimator could learn a drift.
#pragma once

#include "core/data/dataset.h"

namespace driftfield {

// Throws Error, naming the cause: too few rows, a unit with no data, or a constant or duplicate
// column. For valid data it usually reads only the first chunk.
void CheckDataset(const Dataset& dataset);

// Of the first `dimension` columns. Zero in the rows where a track ends.
Matrix ComputeChunkIncrements(const Chunk& chunk, Index dimension);

}  // namespace driftfield
