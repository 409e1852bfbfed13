// ComputeLandscape.
#include <cmath>
#include <numeric>
#include <optional>
#include <set>

#include "core/analysis/metastable_states.h"
#include "core/analysis/stationary_simulation.h"
#include "core/dynamics/requests.h"
#include "core/model/covariates.h"

namespace driftfield {
namespace {

std::vector<int> SelectLandscapeCoordinates(const Model& model, std::vector<int> coordinates) {
  const Index d = model.dimension();
  if (coordinates.empty()) {
    coordinates.resize(d / model.description().order);
    std::iota(coordinates.begin(), coordinates.end(), 0);
  }
  if (std::ssize(coordinates) > kMaxLandscapeDimension) {
    throw LimitExceeded(
        "a density over {} coordinates is over the limit of {}; choose those of a marginal density "
        "with `coordinates`",
        coordinates.size(), kMaxLandscapeDimension);
  }
  std::set<int> seen;
  for (const int k : coordinates) {
    Require(k >= 0 && k < d, "`coordinates` has the index {}, but the model has {} coordinates", k,
            d);
    Require(seen.insert(k).second, "`coordinates` names '{}' twice",
            model.description().system.coordinates[k].name);
  }
  return coordinates;
}

void CheckLandscapePoints(const RowsView& points, Index dimension) {
  Require(points.rows() == 0 || points.cols() == dimension,
          "points: they have {} columns, but the density is over {} coordinates", points.cols(),
          dimension);
  for (Index row = 0; row < points.rows(); ++row) {
    Require((points.row(row).array().abs() <= kMaxMagnitude).all(),
            "points: row {} has a value that is not finite, or over {} in magnitude", row + 1,
            kMaxMagnitude);
  }
}

std::unique_ptr<DensitySolver> MakeDensitySolver(const Model& model,
                                                 const std::vector<int>& coordinates,
                                                 std::uint64_t seed, const Progress& progress) {
  if (std::ssize(coordinates) == model.dimension() && coordinates.front() == 0) {
    if (std::optional<FokkerPlanckPair> solutions = SolveFokkerPlanck(model))
      return MakeFokkerPlanckSolver(*std::move(solutions), seed);
  }
  return MakeHistogramSolver(model.data(), coordinates, seed, progress);
}

void EvaluateLandscape(const GridDensity& density, const Vector& errors, const RowsView& points,
                       Landscape& landscape) {
  const Index n = points.rows();
  const Index k = density.grid.dimension();
  Rows cells(density.grid.cell_count(), 2 + k);
  cells << density.potential, errors, density.velocity;
  const Rows values = density.grid.Interpolate(cells, points);
  landscape.density = Vector::Zero(n);
  landscape.potential = landscape.potential_standard_error = Vector::Constant(n, HUGE_VAL);
  landscape.current = Rows::Zero(n, k);
  landscape.inside.assign(n, 0);
  if (n == 0) return;
  const std::vector<Index> indices = density.grid.Locate(points);
  for (Index row = 0; row < n; ++row) {
    if (indices[row] == Grid::kNoCell || values(row, 0) > density.max_potential) continue;
    landscape.density[row] = std::exp(-values(row, 0));
    landscape.potential[row] = values(row, 0);
    landscape.potential_standard_error[row] = std::abs(values(row, 1));
    landscape.current.row(row) = landscape.density[row] * values.row(row).tail(k);
    landscape.inside[row] = density.inside[indices[row]];
  }
}

}  // namespace

Landscape ComputeLandscape(const Model& model, RowsView points, const LandscapeOptions& options,
                           const Progress& progress) {
  if (!model.description().system.covariates.empty() || !options.scenario.covariates.empty()) {
    LandscapeOptions autonomous = options;
    autonomous.scenario = {};
    Landscape landscape =
        ComputeLandscape(*FixCovariates(model, options.scenario), points, autonomous, progress);
    landscape.summary.notes.emplace_back(kFixedCovariatesNote);
    return landscape;
  }
  Landscape landscape{SelectLandscapeCoordinates(model, options.coordinates)};
  CheckLandscapePoints(points, std::ssize(landscape.coordinates));
  const std::unique_ptr<DensitySolver> solver =
      MakeDensitySolver(model, landscape.coordinates, options.seed, progress);
  const GridDensity& density = solver->density();
  CheckStationaryState(model.data(), density.summary.outside_share);
  landscape.summary = density.summary;
  if (!options.skip_errors) landscape.summary.fit_error = GetFitError(model.data());

  const Basins basins = FindBasins(density);
  std::optional<PosteriorSampler> sampler;
  if (landscape.summary.fit_error != FitError::kNone) sampler.emplace(model.data());
  const DensityResponse response =
      solver->ComputeResponse(basins.cores, sampler ? &*sampler : nullptr, progress);
  Matrix deviations = Matrix::Constant(
      density.grid.cell_count(),
      density.numerical_deviations.cols() + response.potential_deviations.cols(), NAN);
  if (sampler) deviations << density.numerical_deviations, response.potential_deviations;

  EvaluateLandscape(density, deviations.rowwise().norm(), points, landscape);
  DescribeMetastableStates(density, basins, deviations, response, landscape);
  landscape.differs_from_fixed_points =
      DiffersFromFixedPoints(model, landscape.coordinates, density.grid, basins.cores);
  return landscape;
}

}  // namespace driftfield
