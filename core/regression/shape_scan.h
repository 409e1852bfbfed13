// Matching pursuit: scores a grid of ridge functions along one direction against a residual.
#pragma once

#include <vector>

#include "core/regression/residual_projection.h"

namespace driftfield {

// The direction features[subset] . weights. Functions are tried alone and times each multiplier.
struct ScanDirection {
  std::vector<int> subset;
  Vector weights;
  std::vector<int> multipliers;
};

struct ShapeCandidate {
  Term term;
  double gain = 0;  // Half the chi-square that it explains, less its cost.
};

// The best function of each family, alone and with each multiplier.
std::vector<ShapeCandidate> ScanShapes(const DesignMatrix& design,
                                       const ResidualProjection& projection,
                                       const ScanDirection& direction);

}  // namespace driftfield
