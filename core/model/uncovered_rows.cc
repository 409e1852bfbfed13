#include "core/model/uncovered_rows.h"

#include <vector>

#include "core/model/support_locator.h"
#include "core/numerics/sampling.h"

namespace driftfield {
namespace {

// In radii of the ellipsoids that `inside` uses.
constexpr double kUncoveredRadius = 1.3;

}  // namespace

Matrix FindUncoveredRows(const Support& support, const Matrix& features, const Vector* steps) {
  const Index n = features.rows();
  const Index f = features.cols();
  if (support.centres.cols() == 0) return Matrix(0, f + 1);
  Matrix location(n, Location::kTarget + f);
  const double covered_level = support.inside_level * kUncoveredRadius * kUncoveredRadius;
  if (!Locator(support).Locate(features.leftCols(support.centres.rows()), covered_level, location))
    return Matrix(0, f + 1);

  const auto level = location.col(Location::kLevel);
  std::vector<Index> rows, step_rows;
  for (Index row = 0; row < n; ++row) {
    if (level[row] <= covered_level) continue;
    // A distant row whose neighbors in time are covered is an outlier, and no evidence about the
    // drift.
    const bool is_isolated = (row == 0 || level[row - 1] <= covered_level) &&
                             (row == n - 1 || level[row + 1] <= covered_level);
    if (level[row] > 1 && steps != nullptr && is_isolated) continue;
    rows.push_back(row);
    if (level[row] > 1 && steps != nullptr && (*steps)[row % steps->size()] > 0)
      step_rows.push_back(row);
  }
  constexpr Index kPartsPerStep = 4;
  Index count = std::ssize(rows);
  Matrix uncovered(count + (kPartsPerStep - 1) * std::ssize(step_rows), f + 1);
  uncovered.topLeftCorner(count, f) = features(rows, Eigen::all);
  uncovered.col(f).head(count) = level(rows);
  for (const Index row : step_rows) {
    for (Index part = 1; part < kPartsPerStep; ++part) {
      const double fraction = static_cast<double>(part) / kPartsPerStep;
      uncovered.row(count++) << (1 - fraction) * features.row(row) +
                                    fraction * features.row(row + 1),
          kStepPointLevel;
    }
  }
  return uncovered;
}

Matrix SubsampleUncoveredRows(const Matrix& uncovered, Index count) {
  if (uncovered.rows() <= count) return uncovered;
  std::vector<Index> rows(count);
  uncovered.col(uncovered.cols() - 1).maxCoeff(&rows.back());
  for (Index i = 0; i + 1 < count; ++i)
    rows[i] = ComputeStratifiedIndex(i, count - 1, uncovered.rows());
  return uncovered(rows, Eigen::all);
}

}  // namespace driftfield
