#include "core/residuals/snapshot_residuals.h"

#include "core/numerics/forward_stencil.h"

namespace driftfield {

SnapshotResiduals ComputeSnapshotResiduals(const SdeIterate& iterate, std::size_t unit_index,
                                           const UnitSnapshots& snapshots, Index first,
                                           Index count) {
  const Unit& unit = iterate.units[unit_index];
  SnapshotResiduals residuals{
      iterate.ComputeFeatures(unit_index, snapshots.inputs.middleRows(first, count)), Vector(count),
      Vector(count)};
  const Matrix drift = EvaluateField(unit.drift, residuals.features);
  const Matrix diffusion = EvaluateDiffusion(unit.log_diffusion, residuals.features);
  const ForwardStencil unit_step_stencil(1, 1, 1);
  for (Index i = 0; i < count; ++i) {
    const double time_step = snapshots.steps[first + i];
    const double derivative = unit_step_stencil.Differentiate(&snapshots.values(first + i, 0),
                                                              snapshots.values.outerStride()) /
                              time_step;
    residuals.drift_residuals[i] = derivative - drift(i, 0);
    residuals.weights[i] = unit_step_stencil.precision * time_step / (2 * diffusion(i, 0));
  }
  return residuals;
}

}  // namespace driftfield
