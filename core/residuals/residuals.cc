#include "core/residuals/residuals.h"

#include "core/residuals/discontinuities.h"
#include "core/residuals/residual_simd.h"
#include "core/residuals/robust_loss.h"
#include "core/residuals/step_exclusion.h"

namespace driftfield {
namespace {

// Standardizes the innovations, and sets the weights and the other columns that depend on the
// variances. Returns each coordinate's maximum |innovation|.
Vector StandardizeResiduals(const StepBatch& batch, const StepVariances& variances,
                            Residuals& residuals) {
  const Index row_count = batch.states.rows();
  const Index dimension = batch.drift.cols();
  for (Matrix* values :
       {&residuals.weights, &residuals.measurement_sensitivities,
        &residuals.normalized_squared_residuals, &residuals.process_variance_fractions})
    values->resize(row_count, dimension);
  Vector max_innovations(dimension);
  for (Index c = 0; c < dimension; ++c) {
    max_innovations[c] = residual_simd::ComputeWeights(
        {batch.inverse_time_steps.data(), &variances.diffusion(0, c),
         variances.measurement.size() > 0 ? &variances.measurement(0, c) : nullptr,
         &residuals.innovations(0, c), &residuals.weights(0, c),
         &residuals.measurement_sensitivities(0, c), &residuals.normalized_squared_residuals(0, c),
         &residuals.process_variance_fractions(0, c)},
        row_count);
  }
  return max_innovations;
}

}  // namespace

JumpSteps StandardizedSteps::GetJumpSteps(Index coordinate, double reference_diffusion) const {
  JumpSteps steps{residuals.innovations.col(coordinate), batch.time_steps,
                  residuals.measurement_sensitivities.col(coordinate)};
  if (reference_diffusion > 0)
    steps.size_factors *= (diffusion.col(coordinate) / reference_diffusion).array().sqrt();
  return steps;
}

StandardizedSteps StandardizeSteps(const SdeIterate& iterate,
                                   const CoordinateBounds& outlier_bounds, const Chunk& chunk,
                                   bool allows_jumps) {
  const ResidualSettings& settings = iterate.estimator_state.settings;
  UsableSteps usable = FindUsableSteps(chunk, outlier_bounds, settings.max_time_step);
  StandardizedSteps steps{MakeResidualModel(settings),
                          MakeStepBatch(iterate, chunk, std::move(usable.time_steps))};
  auto& [model, batch, variances, residuals, max_innovations, diffusion] = steps;

  residuals = model->ComputeRawResiduals(batch);
  Matrix diagonal = iterate.ComputeDiffusion(residuals.evaluation_points);
  if (chunk.departures) diagonal.array() *= chunk.departures->diffusion_scales.array();
  variances = model->ComputeVariances(batch, residuals.evaluation_points, std::move(diagonal));
  if (allows_jumps) {
    diffusion = variances.diffusion;
    CorrectForDiscontinuities(batch, variances, residuals);
  }
  max_innovations = StandardizeResiduals(batch, variances, residuals);
  MaskBoundarySteps(settings.exclusion_intervals, chunk.states,
                    model->GetPredeterminedStates(batch, residuals), residuals);
  residuals.row_count = chunk.owned_row_count;
  residuals.long_step_count = usable.long_step_count;
  residuals.outlier_step_count = usable.outlier_step_count;
  return steps;
}

Residuals ComputeResiduals(const SdeIterate& iterate, const CoordinateBounds& outlier_bounds,
                           const Chunk& chunk) {
  StandardizedSteps steps =
      StandardizeSteps(iterate, outlier_bounds, chunk, /*allows_jumps=*/HasJumps(iterate.units));
  ApplyRobustLosses(steps);
  Residuals residuals = std::move(steps.residuals);
  steps.model->FilterResiduals(steps.batch, steps.variances, residuals);

  residuals.increments = std::move(steps.batch.increments);
  if (residuals.is_outlier.size() > 0) {
    residuals.outlier_step_count +=
        residuals.is_outlier.topRows(chunk.owned_row_count).rowwise().any().count();
  }
  return residuals;
}

}  // namespace driftfield
