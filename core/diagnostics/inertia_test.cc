#include "core/diagnostics/inertia_test.h"

#include <Eigen/Cholesky>
#include <algorithm>
#include <cmath>

#include "core/diagnostics/normal_equations.h"
#include "core/numerics/products.h"

namespace driftfield {
namespace {

// In longer records the autocorrelation has as much power, and allows for the discretization.
constexpr std::int64_t kMaxInertiaTestSteps = 300;
constexpr double kMinInertiaDegreesOfFreedom = 15;
// p = 0.001, before the Bonferroni correction for the coordinates.
constexpr double kInertiaChiSquare = 10.8;
constexpr double kVelocityAverageSteps = 3;

// Two estimates of the velocity before each step: the last increment, and a moving average of the
// earlier ones, which measurement noise in the step's first row does not affect.
Eigen::MatrixX2d ComputeLaggedVelocities(const Chunk& chunk, Index coordinate) {
  Eigen::MatrixX2d velocities = Eigen::MatrixX2d::Zero(chunk.owned_row_count, 2);
  for (Index row = 1; row < velocities.rows(); ++row) {
    if (chunk.steps[row - 1] == 0) continue;
    velocities(row, 0) = chunk.states(row, coordinate) - chunk.states(row - 1, coordinate);
    velocities(row, 1) =
        velocities(row - 1, 0) + (1 - 1 / kVelocityAverageSteps) * velocities(row - 1, 1);
  }
  return velocities;
}

// The larger likelihood-ratio chi-square of the last two regressors, each given all before it.
// Inertia gives the second a positive coefficient. So it does the first, unless measurement noise
// makes that negative.
double ComputeVelocityChiSquare(const NormalEquations& equations) {
  const Index count = equations.regressor_count();
  const double degrees_of_freedom = equations.row_count - static_cast<double>(count);
  Matrix gram = equations.gram;
  gram.diagonal().array() += 1e-8 * gram.diagonal().array() + 1e-200;
  const Eigen::LLT<Matrix> cholesky(gram);
  if (degrees_of_freedom < kMinInertiaDegreesOfFreedom || cholesky.info() != Eigen::Success)
    return 0;
  // The residual's components along the orthogonalized velocities, and the remainder.
  const Eigen::Array3d components = cholesky.matrixLLT().row(count).tail<3>();
  const Eigen::Array3d squares = components.square();
  return degrees_of_freedom * std::log1p(std::max(squares[0] / (squares[1] + squares[2]),
                                                  components[1] > 0 ? squares[1] / squares[2] : 0));
}

}  // namespace

std::vector<TestResult> TestInertia(const SdeIterate& iterate, const PassPlan& plan) {
  const Dataset& dataset = plan.dataset;
  const Index dimension = dataset.system().dimension();
  std::vector<TestResult> results(dimension);
  if (dataset.counts().steps > kMaxInertiaTestSteps || !dataset.system().structure.empty() ||
      iterate.estimator_state.settings.has_measurement_noise())
    return results;
  std::vector<NormalEquations> equations(dimension);
  for (Index index = 0; index < dataset.chunk_count(); ++index) {
    const auto chunk = dataset.chunk(index);
    const Residuals residuals = ComputeResiduals(iterate, plan.outlier_bounds, *chunk);
    const Index row_count = residuals.row_count;
    const Matrix points = residuals.evaluation_points.topRows(row_count);
    const Matrix drift = iterate.ComputeDrift(points);
    for (std::size_t unit = 0; unit < iterate.units.size(); ++unit) {
      const Site& site = iterate.units[unit].sites.front();
      const Matrix features = iterate.ComputeFeatures(unit, {&site, 1}, points);
      Matrix columns(row_count, features.cols() + 5);
      for (const int i : site.outputs) {
        const auto weights = residuals.weights.col(i).head(row_count).array();
        columns << Vector::Ones(row_count), features, drift.col(i),
            ComputeLaggedVelocities(*chunk, i), residuals.drift_residuals.col(i).head(row_count);
        columns.array().colwise() *= weights.sqrt();
        equations[i].Add({ComputeGram(columns), static_cast<double>((weights > 0).count())});
      }
    }
  }
  for (Index i = 0; i < dimension; ++i) {
    if (equations[i].row_count == 0) continue;
    results[i] =
        TestMaxChiSquare(ComputeVelocityChiSquare(equations[i]), static_cast<double>(dimension),
                         kInertiaChiSquare, equations[i].row_count);
  }
  return results;
}

}  // namespace driftfield
