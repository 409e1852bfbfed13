// The filter's view of a fitted model.
#pragma once

#include "core/filtering/state_space_model.h"

namespace driftfield {

// Tracks start from the distribution of the description's sample. `model` must outlive the result.
StateSpaceModel MakeStateSpaceModel(const ModelData& model);

}  // namespace driftfield
