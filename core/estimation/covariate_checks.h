// Rejects covariates whose effect the data cannot show.
#pragma once

#include "core/data/dataset.h"

namespace driftfield {

// Throws Error, naming the covariate, if it is constant or a copy of another, or if it is a season
// that the record does not span or resolve.
void CheckCovariateData(const Dataset& dataset);

}  // namespace driftfield
