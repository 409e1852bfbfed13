// Simulates records like a model's own: the same tracks, times, gaps and measurement errors.
#pragma once

#include <cstdint>
#include <vector>

#include "core/data/dataset.h"
#include "core/model/model_data.h"

namespace driftfield {

// Each record has the observed coordinates of each of `rows`. Its tracks start where theirs do.
std::vector<Matrix> SimulateRecords(const ModelData& model, const Chunk& rows, Index record_count,
                                    std::uint64_t seed, const Progress& progress);

}  // namespace driftfield
