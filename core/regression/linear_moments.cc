#include "core/regression/linear_moments.h"

#include <algorithm>
#include <cmath>

#include "core/numerics/linear_algebra.h"
#include "core/numerics/products.h"

namespace driftfield {
namespace {

// The fraction of a column's mean square that the earlier columns must leave unexplained.
constexpr double kMinPivotFraction = 1e-10;

Matrix PrependOnes(MatrixView features) {
  Matrix regressors(features.rows(), 1 + features.cols());
  regressors << Vector::Ones(features.rows()), features;
  return regressors;
}

std::optional<Matrix> ComputeWellConditionedCholesky(const Matrix& gram) {
  std::optional<Matrix> lower = ComputeCholesky(gram);
  if (!lower ||
      !(lower->diagonal().array().square() > kMinPivotFraction * gram.diagonal().array()).all())
    return {};
  return lower;
}

}  // namespace

void LinearMoments::Add(const LinearMoments& other) {
  if (gram.size() == 0) {
    *this = other;
  } else if (other.gram.size() > 0) {
    gram += other.gram;
    moments += other.moments;
  }
}

std::vector<LinearMoments> ComputeLinearMoments(MatrixView features, MatrixView weights,
                                                MatrixView targets) {
  const Matrix regressors = PrependOnes(features);
  const Matrix moments = MultiplyTransposed(regressors, weights.cwiseProduct(targets));
  const Vector totals = weights.colwise().sum();
  std::vector<LinearMoments> outputs;
  for (Index k = 0; k < weights.cols(); ++k) {
    // Under a constant diffusion the outputs' weights are proportional, and so are their Grams.
    const double ratio = k > 0 && totals[k - 1] > 0 ? totals[k] / totals[k - 1] : 0;
    const bool is_proportional =
        ratio > 0 && (weights.col(k) - ratio * weights.col(k - 1)).lpNorm<1>() < 1e-12 * totals[k];
    Matrix gram = is_proportional
                      ? Matrix(ratio * outputs.back().gram)
                      : ComputeGram(weights.col(k).cwiseSqrt().asDiagonal() * regressors);
    outputs.push_back({std::move(gram), moments.col(k)});
  }
  return outputs;
}

// Let A hold the constant and the narrow features, and then the wide ones. With A' W A = L L', the
// columns of Q = A L^-T are orthonormal, and the last ones are the wide features given the others.
// The exact Gram matrix, E E', gives the scale and the regression on the others that they should
// have, and E^-1 moments gives the targets' components along them.
BinnedSamples MatchLinearMoments(BinnedSamples samples, const LinearMoments& exact,
                                 const std::vector<int>& wide_features) {
  const Index column_count = 1 + samples.features.cols();
  if (wide_features.empty() || exact.gram.size() == 0 || samples.size() < 2 * column_count)
    return samples;
  std::vector<int> order = {0};
  for (int feature = 0; feature < samples.features.cols(); ++feature) {
    if (std::ranges::count(wide_features, feature) == 0) order.push_back(1 + feature);
  }
  const Index narrow_count = std::ssize(order);
  const Index wide_count = std::ssize(wide_features);
  for (const int feature : wide_features) order.push_back(1 + feature);

  const Vector fractions = samples.weights / samples.weights.sum();
  const Matrix columns = PrependOnes(samples.features)(Eigen::all, order);
  const std::optional<Matrix> lower =
      ComputeWellConditionedCholesky(ComputeGram(fractions.cwiseSqrt().asDiagonal() * columns));
  const std::optional<Matrix> exact_lower =
      ComputeWellConditionedCholesky(exact.gram(order, order) / exact.gram(0, 0));
  if (!lower || !exact_lower) return samples;
  const Matrix exact_inverse = InvertLowerTriangular(*exact_lower);
  const Matrix basis =
      Multiply(columns, InvertLowerTriangular(*lower).bottomRows(wide_count).transpose());

  const Matrix slopes = exact_lower->bottomLeftCorner(wide_count, narrow_count) *
                        exact_inverse.topLeftCorner(narrow_count, narrow_count);
  samples.features(Eigen::all, wide_features) =
      Multiply(columns.leftCols(narrow_count), slopes.transpose()) +
      Multiply(basis, exact_lower->bottomRightCorner(wide_count, wide_count).transpose());
  const Vector exact_components =
      exact_inverse.bottomRows(wide_count) * Vector(exact.moments(order)) / exact.gram(0, 0);
  samples.targets +=
      basis * (exact_components - basis.transpose() * fractions.cwiseProduct(samples.targets));
  return samples;
}

}  // namespace driftfield
