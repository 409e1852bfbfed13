#include "core/model/support_cells.h"

#include <Eigen/Cholesky>
#include <algorithm>
#include <cmath>

namespace driftfield {
namespace {

// No ellipsoid is thinner than a Gaussian of this standard deviation: new states leave a thin
// attractor by more than a finite dataset shows.
constexpr double kMinAxisDeviation = 0.06;

// The fraction of the mean variance that is added to each axis, for each other axis. It bounds the
// aspect ratio, for the same reason and because the data are curved.
constexpr double kIsotropicShrinkage = 0.04;
// A future excursion differs from the observed ones by this fraction of its size.
constexpr double kExcursionMargin = 0.04;
// It differs by more where the noise is larger, but by at most this further fraction.
constexpr double kMaxNoiseMargin = 0.1;

struct Cell {
  explicit Cell(Matrix members) : points(std::move(members)), mean(points.colwise().mean()) {
    points.rowwise() -= mean.transpose();
    scatter = points.transpose().lazyProduct(points);
  }

  Matrix points;  // Relative to the mean.
  Vector mean;
  Matrix scatter;
  bool is_leaf = false;
};

// By repeated squaring, which needs no starting direction.
Vector ComputeLeadingAxis(Matrix scatter) {
  for (int square = 0; square < 8; ++square) {
    scatter /= scatter.trace();
    scatter = scatter * scatter;
  }
  Index column = 0;
  scatter.diagonal().maxCoeff(&column);
  return scatter.col(column);
}

// Two-means along the principal axis, so that cuts fall into the gaps between clusters.
std::array<std::vector<Index>, 2> SplitCell(const Cell& cell) {
  const Vector projections = cell.points * ComputeLeadingAxis(cell.scatter);
  double cut = 0;
  for (int iteration = 0; iteration < 3; ++iteration) {
    double sum_above = 0;
    Index above = 0;
    for (const double value : projections) {
      sum_above += static_cast<double>(value > cut) * value;
      above += value > cut;
    }
    if (above == 0 || above == projections.size()) break;
    cut = (sum_above / above - sum_above / (projections.size() - above)) / 2;
  }
  std::array<std::vector<Index>, 2> halves;
  for (Index row = 0; row < projections.size(); ++row)
    halves[projections[row] > cut].push_back(row);
  return halves;
}

// Repeatedly splits the cell with the largest scatter.
std::vector<Cell> PartitionIntoCells(const Matrix& points, Index count, Index min_point_count) {
  std::vector<Cell> cells;
  cells.emplace_back(points);
  const auto split_priority = [](const Cell& cell) {
    const double scatter = cell.scatter.trace();
    return cell.is_leaf || scatter < kMinAxisDeviation * kMinAxisDeviation * cell.points.rows()
               ? 0
               : scatter;
  };
  while (std::ssize(cells) < count) {
    Cell& cell = *std::max_element(cells.begin(), cells.end(), [&](const Cell& a, const Cell& b) {
      return split_priority(a) < split_priority(b);
    });
    if (!(split_priority(cell) > 0)) break;
    const auto halves = SplitCell(cell);
    if (std::min(std::ssize(halves[0]), std::ssize(halves[1])) < min_point_count) {
      cell.is_leaf = true;
      continue;
    }
    Cell second(cell.points(halves[1], Eigen::all).rowwise() + cell.mean.transpose());
    cell = Cell(cell.points(halves[0], Eigen::all).rowwise() + cell.mean.transpose());
    cells.push_back(std::move(second));
  }
  std::stable_sort(cells.begin(), cells.end(),
                   [](const Cell& a, const Cell& b) { return a.points.rows() > b.points.rows(); });
  return cells;
}

// The ellipsoid that holds 99.5% of a Gaussian with the cell's regularised covariance.
Ellipsoid FitCellEllipsoid(const Cell& cell, const Eigen::ArrayXd& min_deviations) {
  const auto f = static_cast<double>(cell.mean.size());
  const auto n = static_cast<double>(cell.points.rows());
  Matrix covariance = cell.scatter / n;
  const double shrinkage = kIsotropicShrinkage * (f - 1) + f / n;
  covariance.diagonal().array() +=
      min_deviations * min_deviations + shrinkage * covariance.trace() / f;
  // Wilson and Hilferty's approximation to the quantile of chi squared.
  const double variance = 2 / (9 * f);
  covariance *= f * std::pow(1 - variance + 2.576 * std::sqrt(variance), 3);
  const Matrix identity = Matrix::Identity(covariance.rows(), covariance.cols());
  return {cell.mean, covariance.llt().matrixL().solve(identity)};
}

}  // namespace

std::vector<Ellipsoid> FitDensityEllipsoids(const Matrix& points) {
  const Index f = points.cols();
  std::vector<Ellipsoid> ellipsoids;
  for (const Cell& cell : PartitionIntoCells(points, std::min<Index>(12 * f, 32), 12 * f)) {
    ellipsoids.push_back(FitCellEllipsoid(cell, Eigen::ArrayXd::Constant(f, kMinAxisDeviation)));
  }
  return ellipsoids;
}

std::vector<Ellipsoid> FitEnclosingEllipsoids(const Matrix& points, const Matrix& noise_ratios,
                                              Index count) {
  std::vector<Ellipsoid> ellipsoids;
  for (const Cell& cell : PartitionIntoCells(points, count, 1)) {
    Index nearest = 0;
    (points.rowwise() - cell.mean.transpose()).rowwise().squaredNorm().minCoeff(&nearest);
    const Eigen::ArrayXd distances = cell.mean.array().abs();
    const Eigen::ArrayXd noise_margins =
        (2 * kMinAxisDeviation * (noise_ratios.row(nearest).transpose().array() - 1))
            .min(kMaxNoiseMargin * distances)
            .max(0);
    Ellipsoid ellipsoid = FitCellEllipsoid(
        cell, 2 * kMinAxisDeviation + kExcursionMargin * distances + noise_margins);
    const double max_radius =
        (cell.points * ellipsoid.whitener.transpose()).rowwise().norm().maxCoeff();
    ellipsoid.whitener /= std::max(1.0, 1.05 * max_radius);
    ellipsoids.push_back(std::move(ellipsoid));
  }
  return ellipsoids;
}

}  // namespace driftfield
