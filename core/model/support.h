// The region where a unit has data, as a union of ellipsoids, and the field's limit far from it.
#pragma once

#include <utility>
#include <vector>

#include "core/basis/input_map.h"
#include "driftfield/types.h"

namespace driftfield {

class Dataset;
struct Unit;

// The ellipsoids lie in the space of the unit's features, followed by those of `extra_map`. With
// q_j = |W_j (features - centre_j)|^2, a site is inside where some q_j <= inside_level, and its
// drift is the unblended estimate where some q_j <= 1. With no ellipsoids, that holds everywhere.
struct Support {
  static constexpr Index kMaxEllipsoids = 64;

  // The unit's outputs that are not among its inputs, since the restoring force acts on them too.
  std::vector<int> extra_outputs;
  InputMap extra_map;

  Matrix centres;    // f x c.
  Matrix whiteners;  // f (f + 1) / 2 x c: the lower triangle of each W_j, row by row.
  double inside_level = 1;

  double restoring_rate = 0;  // Per unit of time.
  Vector far_log_diffusion;   // For each output, the value far from the data.
  Vector max_log_diffusion;   // For each output, a cap well above all values on the data.

  // The unit's last inputs, which are covariates. The ellipsoids omit their features, so that no
  // value of a covariate brings in the restoring force. Such a unit has no extra outputs.
  int covariate_count = 0;
};

// Sets the support of each unit, whose other parts must be complete. Reads each chunk once.
void FitSupports(const Dataset& dataset, std::vector<Unit>& units, const Progress& progress = {});

// The minimum and the maximum of each feature where a site is inside. There must be an ellipsoid.
std::pair<Vector, Vector> ComputeInsideBounds(const Support& support);

// A site's *covered* coordinates are its inputs, and then its extra outputs.
InputMap MakeCoveredMap(const Unit& unit);
int GetCoveredCoordinate(const Unit& unit, Index site, Index column);

// The leading inputs of that map, in whose features the ellipsoids lie.
InputMap MakeEllipsoidMap(const Unit& unit);

// The covered column that holds an output's own coordinate, or -1.
Index FindOwnColumn(const Unit& unit, Index output);

// Copies the covered coordinates of `sites` sites from `first_site` on, one site below another.
// `states` is n x d, and `values` has n * sites rows.
void GatherSites(const Unit& unit, MatrixView states, Index first_site, Index sites,
                 MatrixSpan values);

}  // namespace driftfield
