// Finds the rows of the data that a support's ellipsoids do not cover.
#pragma once

#include "core/model/support.h"
#include "driftfield/types.h"

namespace driftfield {

// The level that marks a point between two rows.
constexpr double kStepPointLevel = -1;

// The uncovered rows of `features`, with their levels as a last column. With `steps`, the rows are
// consecutive at each site, and points along the steps of the distant ones are added: else the
// restoring force could trap a fast transient between two of its rows.
Matrix FindUncoveredRows(const Support& support, const Matrix& features, const Vector* steps);

// At most `count` rows of a result of FindUncoveredRows, including the farthest.
Matrix SubsampleUncoveredRows(const Matrix& uncovered, Index count);

}  // namespace driftfield
