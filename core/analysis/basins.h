// Finds the peaks of a density on a grid, their basins, and the passes between them.
#pragma once

#include <vector>

#include "core/analysis/density_solver.h"

namespace driftfield {

struct Basins {
  Cores cores;                // In order of position.
  std::vector<int> labels;    // For each cell, its basin.
  std::vector<Index> passes;  // For each basin, the lowest pass to another, or Grid::kNoCell.
};

// A peak counts if it is inside the data, and if its prominence exceeds the numerical error.
Basins FindBasins(const GridDensity& density);

}  // namespace driftfield
