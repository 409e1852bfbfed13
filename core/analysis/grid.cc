#include "core/analysis/grid.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "core/errors.h"

namespace driftfield {
namespace {

// On each side, as a fraction of the width of the support.
constexpr double kGridMargin = 0.25;

// The range of a coordinate, not an angle: its unit's support and a margin, up to any boundary.
std::pair<double, double> FindGridRange(const ModelData& model, int coordinate) {
  for (const Unit& unit : model.units) {
    for (const Site& site : unit.sites) {
      const auto output = std::ranges::find(site.outputs, coordinate);
      if (output == site.outputs.end() || unit.support.centres.cols() == 0) continue;
      const InputMap map = MakeCoveredMap(unit);
      const Index column = FindOwnColumn(unit, output - site.outputs.begin());
      const Index feature = map.FindFirstFeature(column);
      const auto [min, max] = ComputeInsideBounds(unit.support);
      const InputScale& input = map.inputs[column];
      const double first = input.origin + input.scale * min[feature];
      const double last = input.origin + input.scale * max[feature];
      const double margin = kGridMargin * std::abs(last - first);
      std::pair range(std::min(first, last) - margin, std::max(first, last) + margin);
      for (const Boundary& boundary : unit.boundaries) {
        if (site.outputs[boundary.output] == coordinate)
          (boundary.is_upper ? range.second : range.first) = boundary.position;
      }
      if (IsInPositiveRange(range.second - range.first)) return range;
    }
  }
  throw FailedPrecondition("the model has no range of data for '{}'",
                           model.description.system.coordinates[coordinate].name);
}

}  // namespace

double GridAxis::ToIndex(double value) const {
  double index = (value - min) / width;
  const auto count = static_cast<double>(cell_count);
  if (is_periodic) index = std::clamp(index - count * std::floor(index / count), 0.0, count - 1e-9);
  return index - 0.5;
}

Grid::Grid(std::vector<GridAxis> axes) : axes_(std::move(axes)), strides_{1} {
  for (const GridAxis& axis : axes_) strides_.push_back(strides_.back() * axis.cell_count);
}

Grid Grid::CoverSupport(const ModelData& model, const std::vector<int>& coordinates,
                        Index cells_per_axis) {
  const Rows& sample = model.description.sample;
  const auto count = static_cast<double>(cells_per_axis);
  std::vector<GridAxis> axes;
  for (const int k : coordinates) {
    if (const double period = model.description.system.coordinates[k].period; period > 0) {
      const bool is_unsigned = sample.rows() > 0 && sample.col(k).minCoeff() >= 0;
      axes.push_back({is_unsigned ? 0 : -period / 2, period / count, cells_per_axis, true});
      continue;
    }
    const auto [min, max] = FindGridRange(model, k);
    axes.push_back({min, (max - min) / count, cells_per_axis});
  }
  return Grid(std::move(axes));
}

double Grid::cell_volume() const {
  double volume = 1;
  for (const GridAxis& axis : axes_) volume *= axis.width;
  return volume;
}

Vector Grid::GetCentre(Index cell) const {
  Vector centre(dimension());
  for (Index k = 0; k < dimension(); ++k)
    centre[k] = axes_[k].GetCentre(static_cast<double>(GetAxisIndex(cell, k)));
  return centre;
}

Rows Grid::ListCentres() const {
  Rows centres(cell_count(), dimension());
  for (Index cell = 0; cell < cell_count(); ++cell) centres.row(cell) = GetCentre(cell);
  return centres;
}

Index Grid::FindNeighbor(Index cell, Index axis, int offset) const {
  if (cell == kNoCell) return kNoCell;
  const Index count = axes_[axis].cell_count;
  const Index index = GetAxisIndex(cell, axis) + offset;
  if (index >= 0 && index < count) return cell + offset * strides_[axis];
  return axes_[axis].is_periodic ? cell - offset * (count - 1) * strides_[axis] : kNoCell;
}

std::vector<Index> Grid::ListNeighbors(Index cell) const {
  std::vector<Index> cells = {cell};
  for (Index axis = 0; axis < dimension(); ++axis) {
    for (std::size_t i = 0, count = cells.size(); i < count; ++i) {
      for (const int offset : {-1, 1}) {
        if (const Index next = FindNeighbor(cells[i], axis, offset); next != kNoCell)
          cells.push_back(next);
      }
    }
  }
  cells.erase(cells.begin());
  return cells;
}

std::vector<Index> Grid::Locate(MatrixView points) const {
  std::vector<Index> cells(points.rows());
  for (Index k = 0; k < dimension(); ++k) {
    const GridAxis& axis = axes_[k];
    for (Index row = 0; row < points.rows(); ++row) {
      const double index = axis.ToIndex(points(row, k)) + 0.5;
      const bool is_inside =
          cells[row] != kNoCell && index >= 0 && index < static_cast<double>(axis.cell_count);
      cells[row] = is_inside ? cells[row] + static_cast<Index>(index) * strides_[k] : kNoCell;
    }
  }
  return cells;
}

std::vector<Grid::Weight> Grid::ComputeWeights(const Vector& point) const {
  std::vector<Weight> weights = {{0, 1}};
  for (Index k = 0; k < dimension(); ++k) {
    const Index count = axes_[k].cell_count;
    const double index = axes_[k].ToIndex(point[k]);
    if (!(index >= -0.5 && index <= static_cast<double>(count) - 0.5)) return {};
    // Beyond the outermost centres, the last interval is extrapolated.
    auto below = static_cast<Index>(std::floor(index));
    if (!axes_[k].is_periodic) below = std::clamp<Index>(below, 0, count - 2);
    const double fraction = index - static_cast<double>(below);
    for (std::size_t i = 0, size = weights.size(); i < size; ++i) {
      const Weight weight = weights[i];
      weights[i] = {weight.cell + (below + count) % count * strides_[k],
                    weight.value * (1 - fraction)};
      weights.push_back({weight.cell + (below + 1) % count * strides_[k], weight.value * fraction});
    }
  }
  return weights;
}

Rows Grid::Interpolate(const Rows& values, RowsView points) const {
  Rows result = Rows::Zero(points.rows(), values.cols());
  for (Index row = 0; row < points.rows(); ++row) {
    for (const auto& [cell, weight] : ComputeWeights(points.row(row)))
      result.row(row) += weight * values.row(cell);
  }
  return result;
}

Matrix Grid::Smooth(Matrix values) const {
  std::vector<Index> neighbors(cell_count());
  for (Index axis = 0; axis < dimension(); ++axis) {
    Matrix smoothed = values / 2;
    for (const int offset : {-1, 1}) {
      for (Index cell = 0; cell < cell_count(); ++cell) {
        const Index neighbor = FindNeighbor(cell, axis, offset);
        neighbors[cell] = neighbor == kNoCell ? cell : neighbor;
      }
      smoothed += values(neighbors, Eigen::all) / 4;
    }
    values = std::move(smoothed);
  }
  return values;
}

}  // namespace driftfield
