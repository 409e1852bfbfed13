#include "core/residuals/discontinuities.h"

#include <algorithm>
#include <cmath>

#include "core/numerics/quadrature.h"
#include "core/residuals/thresholds.h"

namespace driftfield {
namespace {

constexpr Index kMaxGlitchRowCount = 3;
// Of a neighbour's squared innovation. The centred quadrature leaks less of a jump than this.
constexpr double kMaxLeakedSquareFraction = 0.01;

Eigen::ArrayX<bool> FindDiscontinuousSteps(const StepBatch& batch, const StepVariances& variances,
                                           const Matrix& innovations) {
  const Index row_count = innovations.rows();
  const auto inverse_steps = batch.inverse_time_steps.array();
  Eigen::ArrayXd squares = Eigen::ArrayXd::Zero(row_count + 2);  // Padded at both ends.
  auto own_squares = squares.segment(1, row_count);
  for (Index c = 0; c < innovations.cols(); ++c) {
    Eigen::ArrayXd diffusion = variances.diffusion.col(c);
    if (variances.measurement.size() > 0)
      diffusion += variances.measurement.col(c).array() * inverse_steps;
    own_squares = own_squares.max(innovations.col(c).array().square() * batch.time_steps.array() /
                                  (2 * diffusion));
  }
  return own_squares > std::pow(kThresholds.discontinuity_z_score, 2) &&
         own_squares >
             kMaxLeakedSquareFraction * squares.head(row_count).max(squares.tail(row_count));
}

// The drift's change over step `row`, less the change that the adjacent continuous steps predict.
Eigen::RowVectorXd EstimateDriftDiscontinuity(const StepBatch& batch,
                                              const Eigen::ArrayX<bool>& is_discontinuous,
                                              Index row) {
  Eigen::RowVectorXd smooth_change = Eigen::RowVectorXd::Zero(batch.drift.cols());
  double duration = 0;
  for (const Index other : {row - 1, row + 1}) {
    if (other < 0 || batch.time_steps[other] == 0 || is_discontinuous[other]) continue;
    smooth_change += batch.drift.row(other + 1) - batch.drift.row(other);
    duration += batch.time_steps[other];
  }
  return batch.drift.row(row + 1) - batch.drift.row(row) -
         smooth_change * (batch.time_steps[row] / std::max(duration, batch.time_steps[row]));
}

}  // namespace

void CorrectForDiscontinuities(const StepBatch& batch, StepVariances& variances,
                               Residuals& residuals) {
  const Eigen::ArrayX<bool> is_discontinuous =
      FindDiscontinuousSteps(batch, variances, residuals.innovations);
  if (!is_discontinuous.any()) return;
  const Index step_count = batch.drift.rows() - 1;
  Matrix changes = Matrix::Zero(step_count + 1, batch.drift.cols());
  for (Index row = 0; row < step_count; ++row) {
    if (is_discontinuous[row])
      changes.row(row) = EstimateDriftDiscontinuity(batch, is_discontinuous, row);
  }
  // A residual's variance is 2 diffusion / time step.
  variances.diffusion += (batch.time_steps / 24).asDiagonal() * changes.cwiseAbs2();
  if (GetDiscretization(batch.iterate.estimator_state.settings) != Discretization::kQuadrature)
    return;

  // The drift's piecewise constant part, whose mean over a step is known without a quadrature.
  Matrix offsets = Matrix::Zero(changes.rows(), changes.cols());
  for (Index c = 0; c < changes.cols(); ++c) {
    for (Index row = 0; row < step_count; ++row)
      offsets(row + 1, c) = batch.time_steps[row] > 0 ? offsets(row, c) + changes(row, c) : 0;
  }
  const StepMeans means = ComputeStepMeans(offsets, batch.time_steps);
  const Matrix exact_means =
      (batch.time_steps.array() > 0).cast<double>().matrix().asDiagonal() * (offsets + changes / 2);
  residuals.drift_residuals += means.forward - exact_means;
  residuals.innovations += means.centred - exact_means;
}

// Two steps' errors a and b are a glitch if their difference is an outlier, and their sum is both
// small and more likely as noise than the smaller of them alone, as it would be beside a jump.
Glitches FindGlitches(const StandardizedSteps& steps, Index coordinate, double min_size,
                      Index delay) {
  const auto z_scores = steps.residuals.innovations.col(coordinate);
  const auto inverse_sds = steps.residuals.measurement_sensitivities.col(coordinate);
  const double tolerance = kThresholds.glitch_return_tolerance +
                           0.7 * steps.batch.iterate.estimator_state.settings.rate_times_step();
  const auto is_glitch = [&](Index first, Index last) {
    if (inverse_sds[last] == 0 || z_scores[first] * z_scores[last] >= 0) return false;
    const double sd = std::hypot(1 / inverse_sds[first], 1 / inverse_sds[last]);
    const double a = z_scores[first] / inverse_sds[first] / sd;
    const double b = z_scores[last] / inverse_sds[last] / sd;
    const double min_z_score = std::min(std::abs(z_scores[first]), std::abs(z_scores[last]));
    const double min_difference =
        last == first + delay + 1 ? kThresholds.glitch_z_score : 1.5 * kThresholds.outlier_z_score;
    return std::abs(a - b) > std::max(min_difference, 2 * min_size / sd) &&
           std::abs(a + b) < std::min(min_z_score, 3 + tolerance * std::abs(a - b));
  };
  const Index row_count = z_scores.size();
  Glitches glitches{Eigen::ArrayX<bool>::Constant(row_count, false)};
  for (Index first = 0; first < row_count; ++first) {
    if (std::abs(z_scores[first]) < kThresholds.glitch_z_score / 3) continue;
    for (Index last = first + 1; last <= first + delay + kMaxGlitchRowCount; ++last) {
      if (steps.batch.time_steps[last] == 0) break;
      if (last <= first + delay || !is_glitch(first, last)) continue;
      glitches.is_glitch_step.segment(first, last - first + 1).setConstant(true);
      ++glitches.count;
      first = last - delay;
      break;
    }
  }
  return glitches;
}

}  // namespace driftfield
