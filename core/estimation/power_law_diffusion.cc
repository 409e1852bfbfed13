#include "core/estimation/power_law_diffusion.h"

#include <algorithm>
#include <cmath>
#include <optional>

#include "core/basis/field_compiler.h"
#include "core/numerics/order_statistics.h"
#include "core/regression/sparse_regression.h"
#include "core/residuals/boundary_detection.h"
#include "core/residuals/thresholds.h"

namespace driftfield {
namespace {

constexpr Index kMaxPowerLawSteps = 2048;
constexpr double kMeanLogChiSquare = -1.27;  // E[log z^2] for a standard normal z.

// log D = a + exponent x log(1 + (x - edge) / offset) for one output, if that fits significantly
// better than a constant.
std::optional<Expansion> FitPowerLawDiffusion(const DatasetSample& sample,
                                              const CoordinateBounds& outlier_bounds,
                                              const ResidualSettings& settings, const Unit& unit,
                                              Index output) {
  const std::optional<int> self_input = FindSelfInputIndex(unit, output);
  if (!self_input || unit.input_map.inputs[*self_input].periodic) return {};
  const InputScale& input = unit.input_map.inputs[*self_input];
  const int coordinate = unit.sites.front().outputs[output];
  const Vector values = StackSiteOutputs(sample.states(), unit.sites, output);
  const Vector increments = StackSiteOutputs(sample.increments(), unit.sites, output);
  std::vector<double> features;
  std::vector<double> log_diffusions;
  for (Index i = 0; i < values.size(); i += 1 + values.size() / kMaxPowerLawSteps) {
    if (increments[i] == 0 || !outlier_bounds.Contains(coordinate, values[i]) ||
        IsExcluded(settings, coordinate, values[i]))
      continue;
    features.push_back((values[i] - input.origin) / input.scale);
    const double time_step = sample.time_steps()(i % sample.time_steps().rows(), 0);
    log_diffusions.push_back(2 * std::log(std::abs(increments[i])) - std::log(2 * time_step) -
                             kMeanLogChiSquare);
  }
  const Index count = std::ssize(features);
  if (count < kThresholds.power_law_min_step_count) return {};
  const Eigen::ArrayXd x = Eigen::Map<Eigen::ArrayXd>(features.data(), count);
  const Eigen::Map<Eigen::ArrayXd> y(log_diffusions.data(), count);
  const double median = SelectMedian(features);
  const double edge = 2 * median < x.minCoeff() + x.maxCoeff() ? x.minCoeff() : x.maxCoeff();
  const double range = x.maxCoeff() - x.minCoeff();
  if (median == edge || range < kThresholds.power_law_min_skew * std::abs(median - edge)) return {};

  // The zero of D is `offset` beyond the edge. It is fitted, so that the result is invariant under
  // a shift of the coordinate.
  std::optional<Expansion> best;
  double max_explained_squares =
      kThresholds.power_law_min_chi_square * (y - y.mean()).square().mean();
  for (int halving_count = -2; halving_count < 16; ++halving_count) {
    const double offset = std::ldexp(median - edge, -halving_count);
    const Eigen::ArrayXd column = ((x - edge) / offset).log1p();
    const double covariance = ((column - column.mean()) * y).sum();
    const double exponent = covariance / (column - column.mean()).square().sum();
    if (!(exponent * covariance > max_explained_squares) ||
        exponent * column.maxCoeff() < kThresholds.power_law_min_log_ratio)
      continue;
    max_explained_squares = exponent * covariance;
    const Term logarithm{.kind = Term::Kind::kRidge,
                         .subset = Prior(unit.input_map).GetFeatures(InputSet{1} << *self_input),
                         .parameters = Eigen::Vector2d(1 / offset, 1 - edge / offset),
                         .ridge_function = RidgeFunction::kLogarithm};
    best = {{Term{}, logarithm},
            Eigen::Vector4d(y.mean() - exponent * column.mean(), exponent, 0, 0)};
  }
  return best;
}

}  // namespace

SdeIterate ShiftOriginsToDiffusionZeros(const DatasetSample& sample,
                                        const CoordinateBounds& outlier_bounds,
                                        SdeIterate iterate) {
  for (Unit& unit : iterate.units) {
    for (Index k = 0; k < unit.drift.output_count(); ++k) {
      const std::optional<Expansion> power_law =
          FitPowerLawDiffusion(sample, outlier_bounds, iterate.estimator_state.settings, unit, k);
      const std::optional<int> self_input = FindSelfInputIndex(unit, k);
      if (!power_law || !self_input) continue;
      const Vector& slope_and_intercept = power_law->terms.back().parameters;
      InputScale& input = unit.input_map.inputs[*self_input];
      input.origin -= input.scale * slope_and_intercept[1] / slope_and_intercept[0];
    }
  }
  return iterate;
}

SdeIterate InitializeDiffusion(const DatasetSample& sample, const CoordinateBounds& outlier_bounds,
                               SdeIterate iterate) {
  for (std::size_t u = 0; u < iterate.units.size(); ++u) {
    Unit& unit = iterate.units[u];
    UnitState& state = iterate.estimator_state.units[u];
    std::vector<Expansion> expansions;
    for (Index k = 0; k < unit.drift.output_count(); ++k) {
      const std::optional<Expansion> power_law =
          FitPowerLawDiffusion(sample, outlier_bounds, iterate.estimator_state.settings, unit, k);
      // One model of both terms, with prior variances 1 and 4.
      if (power_law) state.log_diffusion[k].candidates = {power_law->terms, {{{0, 1}, {1, 4}}}};
      expansions.push_back(
          power_law.value_or(Expansion{{Term{}}, unit.log_diffusion.coefficients.col(k)}));
    }
    unit.log_diffusion = CompileField(expansions, state.feature_min, state.feature_max);
  }
  return iterate;
}

}  // namespace driftfield
