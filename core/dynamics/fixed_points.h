// The search of FindFixedPoints, without its statistics.
#pragma once

#include <vector>

#include "driftfield/model.h"

namespace driftfield {

// The positions of the stable fixed points. The model has at most kMaxFixedPointDimension
// coordinates.
std::vector<Vector> FindStableZeros(const Model& model);

}  // namespace driftfield
