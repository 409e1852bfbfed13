// Standard normal numbers that depend only on a key and a counter, on vector instructions.
#pragma once

#include <cstdint>

#include "driftfield/types.h"

namespace driftfield {

// Array lengths must be multiples of this.
constexpr Index kNormalsBlock = 16;

// Element i has the counter (paths[i], coordinates[i], draw), and gets four independent numbers:
// out[i], out[count + i], out[2 count + i] and out[3 count + i]. They come from Threefry-4x32-13
// by the Box-Muller transform, in single precision, and reach 6.6 standard deviations.
void FillNormals(std::uint64_t seed, std::uint64_t draw, const std::uint32_t* paths,
                 const std::uint32_t* coordinates, Index count, double* out);

}  // namespace driftfield
