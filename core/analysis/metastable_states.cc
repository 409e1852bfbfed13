#include "core/analysis/metastable_states.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <optional>
#include <set>

#include "core/dynamics/fixed_points.h"
#include "core/numerics/distributions.h"
#include "core/numerics/linear_algebra.h"
#include "core/numerics/products.h"

namespace driftfield {
namespace {

// A transition is listed if it takes this fraction of the exits from its source.
constexpr double kMinTransitionFraction = 1e-3;

// A cell whose potential is this far above the pass is no candidate for its basin's minimum.
constexpr double kMaxBasinRise = 0.5;

// Above this barrier, a dwell time is so long that noise in the current could pass for a flow.
constexpr double kMaxSweptBarrier = 2;

IntervalEstimate MakeLogInterval(double value, double standard_error) {
  const double factor = std::exp(kNormalQuantile975 * standard_error / value);
  return {value, standard_error, value / factor, value * factor};
}

// The interval is symmetric in the log odds.
IntervalEstimate MakeProbabilityInterval(double value, double complement, double standard_error) {
  if (value * complement == 0) return {value, standard_error, value, value};
  const double factor = std::exp(kNormalQuantile975 * standard_error / (value * complement));
  return {value, standard_error, value / (value + complement * factor),
          value / (value + complement / factor)};
}

// In cells along `axis`, and the shorter way around an angle.
double ComputeCellOffset(const Grid& grid, Index axis, Index from, Index to) {
  const auto offset =
      static_cast<double>(grid.GetAxisIndex(to, axis) - grid.GetAxisIndex(from, axis));
  const auto count = static_cast<double>(grid.axes()[axis].cell_count);
  return grid.axes()[axis].is_periodic ? std::remainder(offset, count) : offset;
}

// The vertex of a quadratic that is fitted to the potential around the peak, as far up as the
// numerical error requires.
void LocatePeak(const GridDensity& density, const Basins& basins, int label,
                const Matrix& deviations, MetastableState& state) {
  const Grid& grid = density.grid;
  const Index k = grid.dimension();
  const Index peak = basins.cores.peaks[label];
  const double max_potential =
      density.potential[peak] + 0.002 + 10 * density.numerical_deviations.row(peak).norm();
  std::vector<Index> cells = grid.ListNeighbors(peak);
  const std::set<Index> neighbors(cells.begin(), cells.end());
  for (Index cell = 0; cell < grid.cell_count(); ++cell) {
    if (basins.cores.labels[cell] == label && density.potential[cell] <= max_potential &&
        !neighbors.contains(cell))
      cells.push_back(cell);
  }
  // The columns are the offsets in cells, 1, and the offsets' products.
  Matrix design = Matrix::Ones(std::ssize(cells), 1 + k + k * (k + 1) / 2);
  for (Index j = 0, column = k + 1; j < k; ++j) {
    for (Index i = 0; i < design.rows(); ++i)
      design(i, j) = ComputeCellOffset(grid, j, peak, cells[i]);
    for (Index other = 0; other <= j; ++other)
      design.col(column++) = design.col(j).cwiseProduct(design.col(other));
  }
  state.position = grid.GetCentre(peak);
  state.standard_error = Vector::Constant(k, NAN);
  const std::optional<Matrix> root = ComputeInverseCholesky(ComputeGram(design));
  if (!root) return;
  const Matrix projection = Multiply(ComputeGram(*root), design.transpose());
  const Vector coefficients = projection * Vector(density.potential(cells));
  Matrix hessian = Matrix::Zero(k, k);
  for (Index j = 0, column = k + 1; j < k; ++j) {
    for (Index other = 0; other <= j; ++other, ++column) {
      hessian(j, other) += coefficients[column];
      hessian(other, j) += coefficients[column];
    }
  }
  const std::optional<Matrix> hessian_root = ComputeInverseCholesky(hessian);
  if (!hessian_root) return;
  const Matrix response = -Multiply(ComputeGram(*hessian_root), projection.topRows(k));
  const Vector shift = response * Vector(density.potential(cells));
  const Vector errors = Multiply(response, deviations(cells, Eigen::all)).rowwise().norm();
  Vector vertex = state.position;
  for (Index j = 0; j < k; ++j) {
    vertex[j] += grid.axes()[j].width * shift[j];
    state.standard_error[j] = grid.axes()[j].width * errors[j];
  }
  // On a curved ridge, the quadratic is a poor fit and its vertex may be far off.
  const Index cell = grid.Locate(vertex.transpose()).front();
  if (std::ranges::find(cells, cell) != cells.end()) state.position = vertex;
}

// Whether the mean current carries the system across a core well within its dwell time, as at a
// slow part of a limit cycle.
bool IsSweptByCurrent(const GridDensity& density, const Cores& cores, int label,
                      double dwell_time) {
  const Grid& grid = density.grid;
  const Index peak = cores.peaks[label];
  for (Index j = 0; j < grid.dimension(); ++j) {
    double mass = 0;
    double current = 0;
    double radius = 0;  // In cells.
    for (Index cell = 0; cell < grid.cell_count(); ++cell) {
      if (cores.labels[cell] != label) continue;
      const double weight = std::exp(density.potential[peak] - density.potential[cell]);
      mass += weight;
      current += weight * density.velocity(cell, j);
      radius = std::max(radius, std::abs(ComputeCellOffset(grid, j, peak, cell)));
    }
    if (std::abs(current / mass) * dwell_time > 2 * (radius + 1) * grid.axes()[j].width)
      return true;
  }
  return false;
}

IntervalEstimate EstimateOccupancy(const GridDensity& density, const Basins& basins, int label,
                                   const Matrix& deviations) {
  Vector own = (-density.potential).array().exp() * density.grid.cell_volume();
  own /= own.sum();
  Vector others = Vector::Zero(own.size());
  for (Index cell = 0; cell < own.size(); ++cell) {
    if (basins.labels[cell] != label) std::swap(own[cell], others[cell]);
  }
  const double complement = others.sum();
  const double occupancy = complement == 0 ? 1 : own.sum();
  const Vector gradient = occupancy * others - complement * own;
  return MakeProbabilityInterval(occupancy, complement,
                                 (deviations.transpose() * gradient).stableNorm());
}

IntervalEstimate EstimateBarrier(const GridDensity& density, const Basins& basins, int label,
                                 const Matrix& deviations) {
  const Index peak = basins.cores.peaks[label];
  const Index pass = basins.passes[label];
  if (pass == Grid::kNoCell) return {HUGE_VAL, NAN, HUGE_VAL, HUGE_VAL};
  const double barrier = density.potential[pass] - density.potential[peak];
  // No simulated path crossed. The interval starts where 3 visits would have been expected.
  if (density.potential[pass] > density.max_potential) {
    return {HUGE_VAL, NAN, std::max(density.max_potential - density.potential[peak] - 4, 0.0),
            HUGE_VAL};
  }
  const double error = (deviations.row(pass) - deviations.row(peak)).norm();
  // A deeper well may have its minimum elsewhere, so the upper end is the highest over the basin.
  double high = barrier + kNormalQuantile975 * error;
  for (Index cell = 0; cell < deviations.rows(); ++cell) {
    const double depth = density.potential[pass] - density.potential[cell];
    if (basins.labels[cell] != label || density.inside[cell] == 0 || depth < -kMaxBasinRise)
      continue;
    high = std::max(
        high, depth + kNormalQuantile975 * (deviations.row(pass) - deviations.row(cell)).norm());
  }
  return {barrier, error, std::max(barrier - kNormalQuantile975 * error, 0.0), high};
}

}  // namespace

void DescribeMetastableStates(const GridDensity& density, const Basins& basins,
                              const Matrix& deviations, const DensityResponse& response,
                              Landscape& landscape) {
  const int count = basins.cores.count();
  // The standard error of the sum of the rates from `source` to `target_count` consecutive states.
  const auto compute_rate_error = [&](int source, int first_target, int target_count) {
    Vector sums(std::ssize(response.rate_deviations));
    for (Index i = 0; i < sums.size(); ++i)
      sums[i] = response.rate_deviations[i].row(source).segment(first_target, target_count).sum();
    return deviations.hasNaN() ? NAN : sums.stableNorm();
  };
  for (int label = 0; label < count; ++label) {
    MetastableState& state = landscape.states.emplace_back();
    LocatePeak(density, basins, label, deviations, state);
    state.occupancy = EstimateOccupancy(density, basins, label, deviations);
    state.barrier = EstimateBarrier(density, basins, label, deviations);
    state.established = count == 1 || state.barrier.low > 0;
    const double exit_rate = response.rates.row(label).sum();
    state.dwell_time = {.value = HUGE_VAL};
    if (!(exit_rate > 1e-300)) continue;
    state.dwell_time =
        MakeLogInterval(1 / exit_rate, compute_rate_error(label, 0, count) / exit_rate / exit_rate);
    if (state.barrier.value < kMaxSweptBarrier &&
        IsSweptByCurrent(density, basins.cores, label, state.dwell_time.value)) {
      state.established = false;
      landscape.summary.notes.push_back(fmt::format(
          "state {} is not metastable: a probability current flows through it, as on a limit cycle",
          label));
    }
    for (int target = 0; target < count; ++target) {
      const double rate = response.rates(label, target);
      if (rate < kMinTransitionFraction * exit_rate) continue;
      landscape.transitions.push_back(
          {label, target, MakeLogInterval(rate, compute_rate_error(label, target, 1))});
    }
  }
}

bool DiffersFromFixedPoints(const Model& model, const std::vector<int>& coordinates,
                            const Grid& grid, const Cores& cores) {
  std::set<int> matched;
  for (const Vector& zero : FindStableZeros(model)) {
    const Index cell = grid.Locate(Vector(zero(coordinates)).transpose())[0];
    if (cell == Grid::kNoCell || cores.labels[cell] < 0) return true;
    matched.insert(cores.labels[cell]);
  }
  return std::ssize(matched) != cores.count();
}

}  // namespace driftfield
