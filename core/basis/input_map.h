// Maps a unit's inputs to features of order 1, so that no estimator depends on the user's units.
#pragma once

#include <vector>

#include "driftfield/types.h"

namespace driftfield {

// With u = (x - origin) / scale, a non-periodic input gives the feature u. An angle gives two, cos
// u and sin u, which makes every function of the features periodic; its scale is period / 2 pi.
struct InputScale {
  double origin = 0;
  double scale = 1;  // Not zero. It may be negative.
  bool periodic = false;
};

struct InputMap {
  std::vector<InputScale> inputs;
  // Further features, of covariates that are held fixed. A stored model has none.
  Vector constant_features;

  Index feature_count() const;

  // The index of the first feature of `inputs[input]`.
  Index FindFirstFeature(Index input) const;

  // `values` is n x inputs.size(), and `out` n x feature_count().
  void Apply(MatrixView values, MatrixSpan out) const;
};

}  // namespace driftfield
