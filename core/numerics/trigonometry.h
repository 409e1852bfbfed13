// Cosines and sines with SIMD instructions.
#pragma once

#include "driftfield/types.h"

namespace driftfield {

// Replaces each of `count` angles, in radians, by its cosine, and writes its sine to `sines`.
void CosSinInPlace(double* angles, double* sines, Index count);

}  // namespace driftfield
