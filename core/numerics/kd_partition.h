// Partitions a unit's feature space into small cells, finer where there are more data.
#pragma once

#include <cstdint>
#include <vector>

#include "driftfield/types.h"

namespace driftfield {

// A complete k-d tree that splits at means, so that it depends on the order of neither the points
// nor the features. Cells with close indices are close in space.
class KdPartition {
 public:
  // `axis_weights` is empty, or multiplies the width of each feature when the widest is chosen.
  KdPartition(const Matrix& points, int depth, Vector axis_weights = {});

  Index size() const { return Index{1} << depth_; }

  const Vector& axis_weights() const { return axis_weights_; }

  // The cell of each row.
  std::vector<int> Locate(MatrixView points) const;

 private:
  void SplitNode(Matrix& points, Index first, Index last, int node);

  void BuildLookupTable(double low, double high);
  std::vector<int> LocateByLookup(MatrixView points) const;

  int depth_;
  Vector axis_weights_;
  std::vector<int> axes_;  // Node i has the children 2i and 2i + 1. The root is 1.
  std::vector<double> cuts_;

  // With one feature: where each cell ends, and the first cell in each of many equal bins.
  std::vector<double> ends_;
  std::vector<std::uint16_t> first_cells_;
  std::vector<std::uint16_t> bin_cells_;  // The cell of the whole bin, or kMultipleCells.
  double bin_origin_ = 0;
  double bins_per_unit_ = 0;
};

// The depth at which the binning error is negligible.
int GetPartitionDepth(Index inputs);

}  // namespace driftfield
