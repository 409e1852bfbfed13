// The residuals of unit snapshots. They hold a unit's inputs at one time only, and no whole state,
// so no ResidualModel applies: the drift is compared with a forward difference of the output.
#pragma once

#include "core/data/dataset.h"
#include "core/residuals/sde_iterate.h"

namespace driftfield {

// One row per snapshot, with the contract of Residuals.
struct SnapshotResiduals {
  Matrix features;
  Vector drift_residuals;
  Vector weights;
};

// For the `count` snapshots from `first`.
SnapshotResiduals ComputeSnapshotResiduals(const SdeIterate& iterate, std::size_t unit_index,
                                           const UnitSnapshots& snapshots, Index first,
                                           Index count);

}  // namespace driftfield
