// Deterministic sampling that does not alias with a cycle in the data.
#pragma once

#include <algorithm>
#include <cstdint>

#include "driftfield/types.h"

namespace driftfield {

// In [0, 1). Consecutive arguments fill the interval evenly.
inline double ComputeGoldenRatioFraction(std::uint64_t i) {
  return static_cast<double>(i * 0x9e3779b97f4a7c15 >> 11) * 0x1p-53;
}

// The i-th of `count` increasing indices spread over `total`. All of them, if there are no more.
inline Index ComputeStratifiedIndex(Index i, Index count, Index total) {
  if (count >= total) return i;
  const double position =
      (static_cast<double>(i) + ComputeGoldenRatioFraction(i)) / static_cast<double>(count);
  return std::min(total - 1, static_cast<Index>(position * static_cast<double>(total)));
}

}  // namespace driftfield
