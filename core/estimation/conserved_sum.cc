#include "core/estimation/conserved_sum.h"

#include <fmt/format.h>

#include "core/estimation/checks.h"
#include "core/numerics/autocorrelation.h"
#include "core/numerics/linear_algebra.h"
#include "core/numerics/products.h"

namespace driftfield {
namespace {

// Bounds on the fraction of a coordinate's squared increments that the increments of the earlier
// coordinates leave unexplained. Between the two, the residual must be a rounding error.
constexpr double kMaxExactResidualFraction = 1e-10;
constexpr double kMaxRoundedResidualFraction = 1e-4;

// Row j holds the weights of the residual of column j on the earlier columns; its own weight is 1.
struct IncrementRegressions {
  Matrix weights;
  Vector residual_fractions;
};

std::optional<IncrementRegressions> RegressOnEarlierColumns(const Matrix& gram) {
  const Vector scales = gram.diagonal().cwiseSqrt().cwiseInverse();
  Matrix correlation = scales.asDiagonal() * gram * scales.asDiagonal();
  correlation.diagonal().array() += kMaxExactResidualFraction / 100;
  const std::optional<Matrix> root = ComputeInverseCholesky(correlation);
  if (!root) return {};
  const Matrix weights = *root * scales.asDiagonal();
  return IncrementRegressions{weights.diagonal().cwiseInverse().asDiagonal() * weights,
                              root->diagonal().cwiseAbs2().cwiseInverse()};
}

// Rounding errors do not accumulate, so their increments have a lag-1 autocorrelation of -1/2. That
// of a correlated coordinate's own motion is near 0, or positive. The residuals must also be small
// in most steps, since an outlier in all columns of a row can dominate the sums of squares.
bool IsRoundingError(const Eigen::ArrayXd& residuals, const Eigen::ArrayXd& increments) {
  constexpr double kMaxAutocorrelation = -0.25;
  constexpr double kMaxRelativeResidual = 0.1;
  return ComputeLag1Autocorrelation(residuals) < kMaxAutocorrelation &&
         2 * (residuals.abs() < kMaxRelativeResidual * increments.abs()).count() >
             (increments != 0).count();
}

// The first coordinate whose increments are a linear combination of those before it.
std::optional<Index> FindDependentCoordinate(const Dataset& dataset) {
  const Index d = dataset.system().dimension();
  Matrix gram = Matrix::Zero(d, d);
  std::optional<IncrementRegressions> regressions;
  for (Index index = 0; index < dataset.chunk_count(); ++index) {
    gram += ComputeGram(ComputeChunkIncrements(*dataset.chunk(index), d));
    if (!(gram.diagonal().minCoeff() > 0)) continue;
    regressions = RegressOnEarlierColumns(gram);
    if (!regressions || regressions->residual_fractions.minCoeff() > kMaxRoundedResidualFraction)
      return {};
  }
  if (!regressions) return {};
  const Matrix increments = ComputeChunkIncrements(*dataset.chunk(0), d);
  for (Index j = 1; j < d; ++j) {
    const double fraction = regressions->residual_fractions[j];
    if (fraction <= kMaxExactResidualFraction ||
        (fraction <= kMaxRoundedResidualFraction &&
         IsRoundingError(increments * regressions->weights.row(j).transpose(), increments.col(j))))
      return j;
  }
  return {};
}

}  // namespace

std::optional<Verdict> DetectConservedSum(const Dataset& complete_rows) {
  const System& system = complete_rows.system();
  // With fewer steps than coordinates, any increments are linearly dependent.
  if (system.dimension() < 2 || !system.structure.empty() ||
      complete_rows.counts().steps < system.dimension() + 2)
    return {};
  const std::optional<Index> dependent = FindDependentCoordinate(complete_rows);
  if (!dependent) return {};
  return Verdict{
      VerdictKind::kUnchecked,
      {},
      fmt::format(
          "Each increment of {} is a fixed linear combination of those of the coordinates "
          "before it, so a sum of them is conserved. If all tracks share its value, the "
          "drift holds only at that value, and a free fit's terms are one of many equivalent "
          "forms. The errors and the test of given equations are invalid. To avoid both, leave "
          "that coordinate out.",
          system.coordinates[*dependent].name)};
}

}  // namespace driftfield
