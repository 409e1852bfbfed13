#include "core/model/standard_errors.h"

#include <algorithm>
#include <cmath>

#include "core/data/covariates.h"

namespace driftfield {
namespace {

constexpr Index kErrorTileRows = 256;

// Far from the data the estimate overflows. This cap can still be squared.
constexpr double kMaxError = 1e150;

// For each point, the covariates' distances from their ranges, in units of the ranges' widths.
Vector SumCovariateExcesses(const Description& description, const Matrix& points) {
  const System& system = description.system;
  Vector sums = Vector::Zero(points.rows());
  for (Index k = 0; k < std::ssize(system.covariates); ++k) {
    const CovariateRange& range = description.covariate_ranges[k];
    for (Index row = 0; row < points.rows(); ++row) {
      sums[row] += ComputeRangeExcess(range, system.covariates[k].period,
                                      points(row, system.dimension() + k)) /
                   (range.highest - range.lowest);
    }
  }
  return sums;
}

}  // namespace

Matrix ComputeStandardErrors(const ModelData& model, FieldEvaluator& evaluator,
                             const Matrix& states, const Matrix& drift) {
  const Index n = states.rows();
  Matrix weights(n, drift.cols());
  evaluator.ComputeExtrapolationWeight(states, weights);
  const bool is_extrapolated = !weights.isZero(0);
  const Vector excesses = SumCovariateExcesses(model.description, states);
  const Vector scales = is_extrapolated || !excesses.isZero(0) ? evaluator.GetScales() : Vector();

  Matrix errors(n, drift.cols());
  const Index sites_per_tile = std::max<Index>(1, kErrorTileRows / n);
  for (const Unit& unit : model.units) {
    const InputMap map = MakeCoveredMap(unit);
    for (Index first = 0; first < std::ssize(unit.sites); first += sites_per_tile) {
      const Index sites = std::min(sites_per_tile, std::ssize(unit.sites) - first);
      Matrix values(n * sites, std::ssize(map.inputs));
      GatherSites(unit, states, first, sites, values);
      Matrix covered(n * sites, map.feature_count());
      map.Apply(values, covered);
      const MatrixView features = covered.leftCols(unit.input_map.feature_count());
      Matrix estimate(n * sites, unit.drift.output_count());
      if (is_extrapolated) unit.drift.Evaluate(features, estimate);

      Vector estimator_errors(n * sites);
      for (Index output = 0; output < unit.drift.output_count(); ++output) {
        unit.uncertainty[output].Evaluate(features, estimator_errors);
        for (Index site = 0; site < sites; ++site) {
          const int k = unit.sites[first + site].outputs[output];
          for (Index row = 0, i = site * n; row < n; ++row, ++i) {
            double error = estimator_errors[i];
            if (weights(row, k) > 0) {
              // drift - estimate can be 0 outside the support, so add a term proportional to the
              // feature norm.
              const double extrapolation_error =
                  weights(row, k) * unit.support.restoring_rate * scales[k] * covered.row(i).norm();
              error = std::hypot(error, drift(row, k) - estimate(i, output), extrapolation_error);
            }
            if (excesses[row] > 0)
              error = std::hypot(error, excesses[row] * unit.support.restoring_rate * scales[k]);
            errors(row, k) = error < kMaxError ? error : kMaxError;
          }
        }
      }
    }
  }
  return errors;
}

}  // namespace driftfield
