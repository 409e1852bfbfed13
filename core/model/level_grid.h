// Upper bounds on a support's minimum level q_j, cached for the boxes of a grid over a few
// features. Sample paths revisit the same boxes, and then need not evaluate each ellipsoid.
#pragma once

#include <cstdint>
#include <vector>

#include "core/model/support.h"

namespace driftfield {

class LevelGrid {
 public:
  static constexpr Index kMaxFeatures = 3;

  // `support` must outlive the grid.
  explicit LevelGrid(const Support& support);

  // For each row of `features`, an upper bound on its minimum q_j. Where that of its box exceeds
  // `stop_level`, it tries the box's nearest ellipsoid. Returns whether any bound still exceeds it.
  bool ComputeUpperBounds(const MatrixView& features, double stop_level, double* levels);

 private:
  std::uint8_t ComputeBoxBound(int box) const;

  const Support& support_;
  Vector box_radii_;  // For each ellipsoid, the maximum change of sqrt(q_j) within a box.
  std::vector<std::uint8_t> cached_bounds_;
};

}  // namespace driftfield
