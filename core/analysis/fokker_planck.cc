#include "core/analysis/fokker_planck.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <utility>

namespace driftfield {
namespace {

// In cells. The drift and the diffusion are decomposed along these.
constexpr std::array<std::array<int, 2>, 4> kDirections = {{{1, 0}, {0, 1}, {1, 1}, {1, -1}}};

constexpr double kMaxPecletNumber = 60;
// Beyond these, a solution in two coordinates is replaced by a simulation.
constexpr double kMaxRmsPotentialError = 0.02;
constexpr double kMaxOmittedCorrelation = 0.02;
// A grid has no memory of the start, so a spurious well beyond the data may take its probability.
constexpr double kMaxGridOutsideFraction = 0.05;

double EvaluateBernoulliFunction(double x) {
  return std::abs(x) < 1e-8 ? 1 - x / 2 : x / std::expm1(x);
}

// Folding a periodic axis puts neighbors at most 2 apart.
std::vector<Index> RankCells(const Grid& grid) {
  std::vector<Index> ranks(grid.cell_count());
  for (Index cell = 0; cell < grid.cell_count(); ++cell) {
    for (Index k = grid.dimension() - 1; k >= 0; --k) {
      const Index count = grid.axes()[k].cell_count;
      const Index index = grid.GetAxisIndex(cell, k);
      const bool is_folded = grid.axes()[k].is_periodic;
      ranks[cell] = ranks[cell] * count +
                    (is_folded ? std::min(2 * index, 2 * (count - 1 - index) + 1) : index);
    }
  }
  return ranks;
}

// On an interval, the stationary current is 0.
bool CanCirculate(const Grid& grid) { return grid.dimension() > 1 || grid.axes()[0].is_periodic; }

// One row for each cell, in units of cells.
struct CellCoefficients {
  Rows weights;  // One column for each direction.
  Rows forces;   // Two columns.
  Vector omitted_correlations;
};

CellCoefficients ComputeCellCoefficients(const Grid& grid, const Evaluation& field) {
  const Index n = grid.cell_count();
  const Index d = grid.dimension();
  // One coordinate is treated as a plane with a second, independent one.
  Rows drift = Rows::Zero(n, 2);
  Rows diffusion = Eigen::RowVector4d(1, 0, 0, 1).replicate(n, 1);
  for (Index i = 0; i < d; ++i) {
    drift.col(i) = field.drift.col(i) / grid.axes()[i].width;
    for (Index j = 0; j < d; ++j) {
      diffusion.col(2 * i + j) =
          field.diffusion.col(d * i + j) / grid.axes()[i].width / grid.axes()[j].width;
    }
    diffusion.col(3 * i) = diffusion.col(3 * i).cwiseMax(1e-100);
  }
  // Entry (i, j) differentiated along j. A diagonal entry may span decades, so its logarithm is.
  const auto differentiate = [&](Index cell, Index i, Index j) {
    Index below = grid.FindNeighbor(cell, j, -1);
    Index above = grid.FindNeighbor(cell, j, 1);
    const double span = below == Grid::kNoCell || above == Grid::kNoCell ? 1 : 2;
    if (below == Grid::kNoCell) below = cell;
    if (above == Grid::kNoCell) above = cell;
    const auto values = diffusion.col(2 * i + j);
    return (i == j ? values[cell] * std::log(values[above] / values[below])
                   : values[above] - values[below]) /
           span;
  };

  CellCoefficients cells{Rows(n, kDirections.size()), Rows(n, 2), Vector(n)};
  for (Index cell = 0; cell < n; ++cell) {
    for (Index i = 0; i < d; ++i) {
      for (Index j = 0; j < d; ++j) drift(cell, i) -= differentiate(cell, i, j);
    }
    const double xx = diffusion(cell, 0);
    const double yy = diffusion(cell, 3);
    const double bound = 0.99 * std::min(xx, yy);
    const double xy = std::clamp(diffusion(cell, 1), -bound, bound);
    cells.omitted_correlations[cell] = std::abs(diffusion(cell, 1) - xy) / std::sqrt(xx * yy);
    cells.weights.row(cell) << xx - std::abs(xy), yy - std::abs(xy), std::max(xy, 0.0),
        std::max(-xy, 0.0);
    cells.forces.row(cell) << yy * drift(cell, 0) - xy * drift(cell, 1),
        xx * drift(cell, 1) - xy * drift(cell, 0);
    cells.forces.row(cell) /= xx * yy - xy * xy;
  }
  return cells;
}

double ComputeRmsPotentialError(const FokkerPlanckPair& pair) {
  return std::sqrt(pair.fine.probabilities().dot(pair.EstimatePotentialError().cwiseAbs2()));
}

// The first barrier of a one-coordinate model on the way from the data's `edge` to `end`, if any.
// The points are spaced geometrically, since D may vanish just beyond the data.
std::optional<double> FindOuterBarrier(const Model& model, double edge, double end) {
  constexpr Index kPointCount = 600;
  constexpr double kMinRise = 2;
  const Rows points = edge + (end - edge) * Eigen::ArrayXd::LinSpaced(kPointCount, -16, 0).exp();
  const Evaluation field = model.Evaluate(points, {.diffusion = true});
  const Eigen::ArrayXd diffusion = field.diffusion.col(0).cwiseMax(1e-300);
  const Eigen::ArrayXd forces = field.drift.col(0).array() / diffusion;
  double rise = 0;
  for (Index i = 1; i < kPointCount; ++i) {
    const double change = std::log(diffusion[i] / diffusion[i - 1]) -
                          (forces[i] + forces[i - 1]) / 2 * (points(i) - points(i - 1));
    // Where D falls to its far value, the potential dips although the drift still points inward.
    if (change < 0 && rise > kMinRise && forces[i] * (end - edge) > 0) return points(i - 1);
    rise += change;
  }
  return std::nullopt;
}

// A well beyond the data is an extrapolation, so the grid ends at the barrier before it.
FokkerPlanckPair SolveOnInterval(const Model& model) {
  const GridAxis whole = Grid::CoverSupport(model.data(), {0}, 1).axes().front();
  std::array ends = {whole.min, whole.min + whole.width};
  std::vector<std::string> notes;
  const std::vector<Profile>& profiles = model.description().profiles;
  for (int side = 0; side < 2 && !whole.is_periodic && !profiles.empty(); ++side) {
    const double edge = side == 0 ? profiles[0].lowest : profiles[0].highest;
    if (!(ends[0] < edge && edge < ends[1])) continue;
    if (const std::optional<double> barrier = FindOuterBarrier(model, edge, ends[side])) {
      ends[side] = *barrier;
      notes.push_back(fmt::format(
          "the extrapolated drift points outward beyond a barrier at {:.2g}, outside the data; the "
          "density is that of paths that do not cross it",
          *barrier));
    }
  }
  const auto solve = [&](Index cell_count) {
    const double width = (ends[1] - ends[0]) / static_cast<double>(cell_count);
    return FokkerPlanckSolution(model, Grid({{ends[0], width, cell_count, whole.is_periodic}}));
  };
  FokkerPlanckPair pair{solve(8192), solve(512), notes};
  if (ComputeRmsPotentialError(pair) < kMaxRmsPotentialError * pair.ComputeErrorFactor())
    return pair;
  // The coarse grid does not resolve the density, as where a coordinate spans decades.
  return {solve(32768), std::move(pair.fine), notes};
}

}  // namespace

// In units of cells, D = the sum over directions e of w_e e e', and J = D (f p - grad p) for the
// force f = D^-1 (V - div D). So each direction is a one-dimensional problem, in which an edge has
// the Peclet number e' f. Detailed balance holds on the grid if f is a gradient.
FokkerPlanckSolution::FokkerPlanckSolution(const Model& model, Grid grid)
    : grid_(std::move(grid)), chain_{grid_.cell_count(), {}, RankCells(grid_)} {
  Evaluation field = model.Evaluate(grid_.ListCentres(), {.diffusion = true});
  inside_ = std::move(field.inside);
  const CellCoefficients cells = ComputeCellCoefficients(grid_, field);
  omitted_correlations_ = cells.omitted_correlations;
  diffusion_ = std::move(field.diffusion);
  const bool is_plane = grid_.dimension() == 2;
  for (Index from = 0; from < grid_.cell_count(); ++from) {
    for (int direction = 0; direction < (is_plane ? std::ssize(kDirections) : 1); ++direction) {
      const auto [x, y] = kDirections[direction];
      Index to = grid_.FindNeighbor(from, 0, x);
      if (is_plane) to = grid_.FindNeighbor(to, 1, y);
      if (to == Grid::kNoCell) continue;
      const auto average = [&](const Rows& values, Index column) {
        return (values(from, column) + values(to, column)) / 2;
      };
      const double peclet = std::clamp(x * average(cells.forces, 0) + y * average(cells.forces, 1),
                                       -kMaxPecletNumber, kMaxPecletNumber);
      const double weight = average(cells.weights, direction);
      chain_.edges.push_back({from, to, weight * EvaluateBernoulliFunction(-peclet),
                              weight * EvaluateBernoulliFunction(peclet)});
      edge_directions_.push_back(direction);
    }
  }
  const Eigen::ArrayXd log_probabilities = chain_.SolveLogStationary();
  probabilities_ = log_probabilities.exp();
  potential_ = std::log(grid_.cell_volume()) - log_probabilities;
}

double FokkerPlanckSolution::ComputeOutsideFraction() const {
  double fraction = 0;
  for (Index cell = 0; cell < grid_.cell_count(); ++cell)
    fraction += inside_[cell] != 0 ? 0 : probabilities_[cell];
  return fraction;
}

Rows FokkerPlanckSolution::ComputeVelocity() const {
  Rows velocity = Rows::Zero(grid_.cell_count(), grid_.dimension());
  if (!CanCirculate(grid_)) return velocity;
  for (std::size_t i = 0; i < chain_.edges.size(); ++i) {
    const ChainEdge& edge = chain_.edges[i];
    // The edge's net flux over the sum of its two cells' probabilities.
    const double from_fraction = 1 / (1 + std::exp(potential_[edge.from] - potential_[edge.to]));
    const double half_rate =
        from_fraction * edge.forward_rate - (1 - from_fraction) * edge.backward_rate;
    for (Index k = 0; k < grid_.dimension(); ++k) {
      const double half = half_rate * kDirections[edge_directions_[i]][k] * grid_.axes()[k].width;
      velocity(edge.from, k) += half;
      velocity(edge.to, k) += half;
    }
  }
  return velocity;
}

// sqrt(probability) L^-1 v in each cell, where L L' = D.
Vector FokkerPlanckSolution::ComputeDissipation() const {
  Rows whitened = ComputeVelocity();
  const Eigen::ArrayXd xx = diffusion_.col(0).cwiseMax(1e-300);
  if (grid_.dimension() == 2) {
    const Eigen::ArrayXd slope = diffusion_.col(1).array() / xx;
    const Eigen::ArrayXd remainder = diffusion_.col(3).array() - slope * diffusion_.col(1).array();
    whitened.col(1) =
        (whitened.col(1).array() - slope * whitened.col(0).array()) / remainder.max(1e-300).sqrt();
  }
  whitened.col(0).array() /= xx.sqrt();
  return Matrix(probabilities_.cwiseSqrt().asDiagonal() * whitened).reshaped();
}

double FokkerPlanckPair::ComputeErrorFactor() const {
  return 1 / (std::pow(coarse.grid().axes()[0].width / fine.grid().axes()[0].width, 2) - 1);
}

// The two are compared at the coarse centres, where the fine solution interpolates accurately.
Vector FokkerPlanckPair::EstimatePotentialError() const {
  const Rows difference =
      coarse.potential() - fine.grid().Interpolate(fine.potential(), coarse.grid().ListCentres());
  return ComputeErrorFactor() * coarse.grid().Interpolate(difference, fine.grid().ListCentres());
}

std::optional<FokkerPlanckPair> SolveFokkerPlanck(const Model& model) {
  const Index d = model.dimension();
  if (d > 2 || model.description().order != 1 || model.data().colored_noise.variance.size() > 0 ||
      std::ranges::any_of(model.data().units, [](const Unit& unit) { return !unit.jumps.empty(); }))
    return std::nullopt;
  if (d == 1) return SolveOnInterval(model);
  const auto solve = [&](Index cells_per_axis) {
    return FokkerPlanckSolution(model, Grid::CoverSupport(model.data(), {0, 1}, cells_per_axis));
  };
  FokkerPlanckPair pair{solve(120), solve(40)};
  if (!(ComputeRmsPotentialError(pair) < kMaxRmsPotentialError) ||
      pair.fine.ComputeOmittedCorrelation() > kMaxOmittedCorrelation ||
      pair.fine.ComputeOutsideFraction() > kMaxGridOutsideFraction)
    return std::nullopt;
  return pair;
}

}  // namespace driftfield
