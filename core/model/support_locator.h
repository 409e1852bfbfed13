// Locates points relative to a support's ellipsoids, with SIMD instructions.
#pragma once

#include <optional>

#include "core/model/level_grid.h"
#include "core/model/support.h"
#include "driftfield/types.h"

namespace driftfield {

// The columns of a Locator's result.
struct Location {
  // The minimum q_j, or an upper bound on it that is at most `stop_level`.
  static constexpr Index kLevel = 0;
  // The extrapolation weight. It rises from 0 to 1, with two continuous derivatives, as a soft
  // minimum of the q_j goes from 1 to kFullWeightLevel.
  static constexpr Index kWeight = 1;
  // The first of f columns: the restoring force's target, a weighted mean of the centres. Set only
  // where the weight is positive.
  static constexpr Index kTarget = 2;

  static constexpr double kFullWeightLevel = 2;
};

// It caches bounds as it is used, which does not change its results. Not thread-safe.
class Locator {
 public:
  // `support` must outlive it.
  explicit Locator(const Support& support) : support_(support) {}

  // `features` is n x f and `out` n x (2 + f). `stop_level` is at most 1. Returns false if every
  // point has a level within it.
  bool Locate(const MatrixView& features, double stop_level, MatrixSpan out);

 private:
  const Support& support_;
  Index hint_ = 0;               // The ellipsoid at which the search starts.
  Index located_row_count_ = 0;  // The rows located so far, in whole SIMD vectors.
  std::optional<LevelGrid> grid_;
};

}  // namespace driftfield
