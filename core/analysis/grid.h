// A regular grid of cells over a few coordinates, on which densities are computed.
#pragma once

#include <vector>

#include "core/model/model_data.h"
#include "driftfield/types.h"

namespace driftfield {

struct GridAxis {
  double min = 0;  // The lower edge of the first cell.
  double width = 1;
  Index cell_count = 1;
  bool is_periodic = false;

  double GetCentre(double index) const { return min + (index + 0.5) * width; }
  // In cells, from the centre of the first. An angle is wrapped.
  double ToIndex(double value) const;
};

// The first axis varies fastest in a cell's index.
class Grid {
 public:
  static constexpr Index kNoCell = -1;

  explicit Grid(std::vector<GridAxis> axes);

  // Covers the support of the data along `coordinates`, with a margin for the density's tails.
  static Grid CoverSupport(const ModelData& model, const std::vector<int>& coordinates,
                           Index cells_per_axis);

  const std::vector<GridAxis>& axes() const { return axes_; }
  Index dimension() const { return std::ssize(axes_); }
  Index cell_count() const { return strides_.back(); }
  double cell_volume() const;

  Index GetAxisIndex(Index cell, Index axis) const {
    return cell / strides_[axis] % axes_[axis].cell_count;
  }
  Vector GetCentre(Index cell) const;
  Rows ListCentres() const;

  // The cell that is `offset` (-1, 0 or 1) cells away along `axis`. It propagates kNoCell.
  Index FindNeighbor(Index cell, Index axis, int offset) const;
  // The cells that share a face, an edge or a corner.
  std::vector<Index> ListNeighbors(Index cell) const;

  // For each row of `points`, its cell or kNoCell.
  std::vector<Index> Locate(MatrixView points) const;

  // Multilinear interpolation between the cells' centres. Empty outside the grid.
  struct Weight {
    Index cell;
    double value;
  };
  std::vector<Weight> ComputeWeights(const Vector& point) const;

  // `values` has a row for each cell, and the result one for each of `points`: 0 outside the grid.
  Rows Interpolate(const Rows& values, RowsView points) const;

  // Convolves each column with (1, 2, 1) / 4 along every axis. It conserves their sums.
  Matrix Smooth(Matrix values) const;

 private:
  std::vector<GridAxis> axes_;
  std::vector<Index> strides_;  // One for each axis, and then the number of cells.
};

}  // namespace driftfield
