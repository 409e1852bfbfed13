#include "core/residuals/discretization_models.h"

#include "core/numerics/quadrature.h"
#include "core/residuals/jacobian_statistics.h"
#include "core/residuals/residual_simd.h"

namespace driftfield {
namespace {

// The variance of the noise that the flow propagates to the midpoint of a step h, over 2 D h:
// 1 + h^2 ((J J)_ii + (J D J')_ii / D_ii) / 12 + ...
Matrix ComputePropagatedVarianceFactor(const JacobianStatistics& jacobian,
                                       const Vector& time_steps) {
  const Eigen::ArrayXXd x_squared =
      (jacobian.squared_jacobian_diagonal.array().colwise() * time_steps.array().square())
          .max(-4)
          .min(16);
  const Eigen::ArrayXXd second_order_term =
      (x_squared +
       jacobian.propagated_noise_ratio.array().colwise() * time_steps.array().square()) /
      12;
  // The higher terms are those of sinh(x) / x, which is exact for one linear coordinate.
  return 1 + second_order_term + x_squared.square() / 120 * (1 + x_squared / 42);
}

// Covariates are known in advance, so the evaluation points may hold their values at the midpoints.
void SetMidpointCovariates(const StepBatch& batch, Residuals& residuals) {
  residuals.evaluation_points.rightCols(batch.covariates().cols()) =
      batch.covariates() + batch.covariate_increments() / 2;
}

}  // namespace

Residuals QuadratureModel::ComputeRawResiduals(const StepBatch& batch) const {
  StepMeans means = ComputeStepMeans(batch.drift, batch.time_steps);
  Residuals residuals;
  residuals.evaluation_points.resizeLike(batch.states);
  residuals.drift_residuals = std::move(means.forward);
  residuals.innovations = std::move(means.centred);
  SetMidpointCovariates(batch, residuals);
  for (Index c = 0; c < batch.drift.cols(); ++c) {
    residual_simd::ComputeQuadratureResiduals(
        {&batch.states(0, c), &batch.drift(0, c), batch.time_steps.data(),
         batch.inverse_time_steps.data(), &batch.increments(0, c), &residuals.drift_residuals(0, c),
         &residuals.innovations(0, c), &residuals.evaluation_points(0, c)},
        batch.states.rows());
  }
  return residuals;
}

Residuals FlowModel::ComputeRawResiduals(const StepBatch& batch) const {
  Residuals residuals;
  residuals.evaluation_points =
      IntegrateRk4(batch.iterate, batch.states, batch.time_steps / 2, substep_count_,
                   batch.covariate_increments() / 2, batch.departures);
  const Matrix backward_midpoints =
      IntegrateRk4(batch.iterate, batch.states + batch.increments, -batch.time_steps / 2,
                   substep_count_, -batch.covariate_increments() / 2, batch.departures);
  residuals.drift_residuals =
      batch.inverse_time_steps.asDiagonal() *
      (backward_midpoints - residuals.evaluation_points).leftCols(batch.drift.cols());
  residuals.innovations = residuals.drift_residuals;
  return residuals;
}

StepVariances FlowModel::ComputeVariances(const StepBatch& batch, const Matrix& evaluation_points,
                                          Matrix diffusion) const {
  const JacobianStatistics jacobian =
      ComputeJacobianStatistics(batch.iterate, evaluation_points, diffusion);
  diffusion.array() *= ComputePropagatedVarianceFactor(jacobian, batch.time_steps).array();
  return {std::move(diffusion), Matrix()};
}

Residuals TrapezoidModel::ComputeRawResiduals(const StepBatch& batch) const {
  const Index step_count = batch.states.rows() - 1;
  Residuals residuals;
  residuals.evaluation_points = batch.states;
  SetMidpointCovariates(batch, residuals);
  residuals.drift_residuals =
      batch.inverse_time_steps.asDiagonal() * batch.increments.leftCols(batch.drift.cols()) -
      batch.drift / 2;
  residuals.drift_residuals.topRows(step_count) -= batch.drift.bottomRows(step_count) / 2;
  residuals.innovations = residuals.drift_residuals;
  return residuals;
}

Matrix IntegrateRk4(const SdeIterate& iterate, Matrix states, const Vector& durations,
                    int substep_count, const Matrix& covariate_changes,
                    const RowDepartures* departures) {
  const Vector substeps = durations / substep_count;
  const auto compute_increment = [&](const Matrix& points) -> Matrix {
    Matrix increment(points.rows(), points.cols());
    increment.leftCols(iterate.dimension()).noalias() =
        substeps.asDiagonal() * iterate.ComputeDeconvolvedDrift(points);
    if (departures != nullptr)
      increment.leftCols(iterate.dimension()) += substeps.asDiagonal() * departures->drift(points);
    increment.rightCols(covariate_changes.cols()) = covariate_changes / substep_count;
    return increment;
  };
  for (int i = 0; i < substep_count; ++i) {
    const Matrix k1 = compute_increment(states);
    const Matrix k2 = compute_increment(states + k1 / 2);
    const Matrix k3 = compute_increment(states + k2 / 2);
    states += (k1 + 2 * (k2 + k3) + compute_increment(states + k3)) * (1.0 / 6);
  }
  return states;
}

}  // namespace driftfield
