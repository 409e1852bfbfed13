#include "core/numerics/kd_partition.h"

#include <tbb/parallel_invoke.h>

#include <algorithm>
#include <array>
#include <cmath>

#include "core/numerics/columns.h"
#include "core/numerics/rank_transform.h"

namespace driftfield {
namespace {

constexpr int kLookupBinCount = 1 << 14;
constexpr std::uint16_t kMultipleCells = 0xFFFF;
constexpr Index kMinParallelPointCount = 2048;

}  // namespace

KdPartition::KdPartition(const Matrix& points, int depth, Vector axis_weights)
    : depth_(depth),
      axis_weights_(std::move(axis_weights)),
      axes_(size(), 0),
      cuts_(size(), HUGE_VAL) {
  Matrix rows = points;
  // Otherwise a feature that spans decades, or converges after a transient, would not be split
  // where most of the points are.
  std::vector<std::optional<RankTransform>> warps(points.cols());
  for (Index axis = 0; axis < points.cols() && points.cols() > 1; ++axis) {
    const std::optional<RankTransform>& warp = warps[axis] =
        RankTransform::FitIfConcentrated(points.col(axis));
    for (Index i = 0; warp && i < rows.rows(); ++i) rows(i, axis) = warp->Forward(rows(i, axis));
  }
  SplitNode(rows, 0, rows.rows(), 1);
  for (Index node = 1; node < size(); ++node) {
    if (cuts_[node] == HUGE_VAL) continue;
    if (const std::optional<RankTransform>& warp = warps[axes_[node]])
      cuts_[node] = warp->Inverse(cuts_[node]);
  }
  if (points.cols() == 1 && points.rows() >= kLookupBinCount / 4 &&
      points.maxCoeff() > points.minCoeff())
    BuildLookupTable(points.minCoeff(), points.maxCoeff());
}

void KdPartition::BuildLookupTable(double low, double high) {
  // A cell ends at the lowest cut that it lies to the left of.
  ends_.assign(size(), HUGE_VAL);
  for (Index cell = 0; cell < size(); ++cell) {
    for (Index node = size() + cell; node > 1; node /= 2) {
      if (node % 2 == 0) ends_[cell] = std::min(ends_[cell], cuts_[node / 2]);
    }
  }
  bins_per_unit_ = (kLookupBinCount - 2) / (high - low);
  bin_origin_ = low - 1 / bins_per_unit_;
  first_cells_.assign(kLookupBinCount, 0);  // The first and the last bin hold all that lies beyond.
  for (int bin = 1; bin < kLookupBinCount; ++bin) {
    const double left = bin_origin_ + (bin - 0.01) / bins_per_unit_;
    std::uint16_t& cell = first_cells_[bin] = first_cells_[bin - 1];
    while (left > ends_[cell]) ++cell;
  }
  // An isolated cut is rounded to the edge of a bin.
  bin_cells_.assign(kLookupBinCount, kMultipleCells);
  for (int bin = 1; bin + 2 < kLookupBinCount; ++bin) {
    if (first_cells_[bin + 2] - first_cells_[bin - 1] > 1) continue;
    const int cell = first_cells_[bin];
    bin_cells_[bin] = cell + (bin_origin_ + (bin + 0.5) / bins_per_unit_ > ends_[cell] ? 1 : 0);
  }
}

std::vector<int> KdPartition::LocateByLookup(MatrixView points) const {
  std::vector<int> cells(points.rows());
  ComputeBinIndices(points.data(), points.rows(), bin_origin_, bins_per_unit_, kLookupBinCount - 1,
                    cells.data());
  const double* value = points.data();
  for (int& cell : cells) {
    const int bin = cell;
    cell = bin_cells_[bin];
    if (cell == kMultipleCells) {
      for (cell = first_cells_[bin]; *value > ends_[cell];) ++cell;
    }
    ++value;
  }
  return cells;
}

void KdPartition::SplitNode(Matrix& points, Index first, Index last, int node) {
  if (node >= size() || last - first < 2) return;
  // The mean absolute deviation, since all variances tie at the root.
  double max_width = 0;
  const Index axis_count = points.cols();
  const Index count = last - first;
  for (int axis = 0; axis < axis_count; ++axis) {
    const auto values = points.col(axis).segment(first, count).array();
    const double mean = values.mean();
    const double width =
        (values - mean).abs().sum() * (axis_weights_.size() > 0 ? axis_weights_[axis] : 1);
    if (width <= max_width) continue;
    max_width = width;
    axes_[node] = axis;
    cuts_[node] = mean;
  }
  if (2 * node >= size()) return;
  Index middle = first;
  const double cut = cuts_[node];
  const double* const keys = points.col(axes_[node]).data();
  for (Index row = first; row < last; ++row) {
    const bool is_left = keys[row] <= cut;
    for (Index axis = 0; axis < axis_count; ++axis)
      std::swap(points(row, axis), points(middle, axis));
    middle += static_cast<Index>(is_left);
  }
  const auto split_left = [&] { SplitNode(points, first, middle, 2 * node); };
  const auto split_right = [&] { SplitNode(points, middle, last, 2 * node + 1); };
  if (count >= kMinParallelPointCount) return tbb::parallel_invoke(split_left, split_right);
  split_left();
  split_right();
}

std::vector<int> KdPartition::Locate(MatrixView points) const {
  if (!first_cells_.empty()) return LocateByLookup(points);
  // Several rows descend together, so that the processor overlaps their dependent loads.
  constexpr Index kRows = 8;
  const Index rows = points.rows();
  std::vector<int> cells(rows);
  Eigen::Matrix<double, kRows, Eigen::Dynamic> block = Matrix::Zero(kRows, points.cols());
  const double* const values = block.data();
  const double* const cuts = cuts_.data();
  const int* const axes = axes_.data();
  for (Index first = 0; first < rows; first += kRows) {
    const Index count = std::min(kRows, rows - first);
    if (count == kRows) {
      block = points.middleRows<kRows>(first);
    } else {
      block.topRows(count) = points.bottomRows(count);
    }
    std::array<std::size_t, kRows> nodes;
    nodes.fill(1);
    for (int level = 0; level < depth_; ++level) {
#pragma GCC unroll 8
      for (Index i = 0; i < kRows; ++i) {
        const std::size_t node = nodes[i];
        nodes[i] = 2 * node + static_cast<std::size_t>(values[kRows * axes[node] + i] > cuts[node]);
      }
    }
    for (Index i = 0; i < count; ++i) cells[first + i] = static_cast<int>(nodes[i] - size());
  }
  return cells;
}

int GetPartitionDepth(Index inputs) {
  constexpr std::array<int, 5> kDepths = {0, 9, 11, 12, 13};
  return kDepths[std::min<Index>(inputs, 4)];
}

}  // namespace driftfield
