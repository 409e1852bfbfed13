// Describes the basins of a density as metastable states, with their errors.
#pragma once

#include "core/analysis/basins.h"

namespace driftfield {

// Sets `states` and `transitions`. `deviations` are all those of the potential, and are NaN if the
// errors are unknown.
void DescribeMetastableStates(const GridDensity& density, const Basins& basins,
                              const Matrix& deviations, const DensityResponse& response,
                              Landscape& landscape);

// Whether the cores and the stable zeros of the drift fail to match one to one. `coordinates` are
// those of the density's grid.
bool DiffersFromFixedPoints(const Model& model, const std::vector<int>& coordinates,
                            const Grid& grid, const Cores& cores);

}  // namespace driftfield
