// The boundaries that a fit's exclusion intervals imply for its sample paths.
#pragma once

#include "core/residuals/bounds.h"

namespace driftfield {

// Sets each unit's boundaries: its reflecting ones, and its absorbing states at the minimum or the
// maximum of the data. One that a step of `sample` crosses or escapes from is omitted, and so is an
// absorbing state that the fit before an append omitted. `previous` are the settings of that fit.
void UpdateBoundaries(const DatasetSample& sample, const CoordinateBounds& outlier_bounds,
                      const ResidualSettings& previous, SdeIterate& iterate);

}  // namespace driftfield
