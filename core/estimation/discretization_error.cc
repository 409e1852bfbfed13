#include "core/estimation/discretization_error.h"

#include <algorithm>
#include <cmath>

#include "core/diagnostics/moment_tests.h"
#include "core/numerics/linear_algebra.h"
#include "core/numerics/products.h"
#include "core/residuals/thresholds.h"

namespace driftfield {
namespace {

Vector SolveLeastSquares(const Matrix& columns, const Vector& target) {
  Matrix gram = ComputeGram(columns);
  gram.diagonal() = gram.diagonal().array() * (1 + 1e-6) + 1e-300;
  return SolvePositiveDefinite(gram, columns.transpose() * target)
      .value_or(Vector::Zero(columns.cols()));
}

// One step's noise smooths the drift along `feature` over `noise_scales`, which has one entry for
// each row of `points`. The bias is proportional to the fourth difference at that spacing, which
// vanishes for the cubics that the residuals integrate correctly.
TestResult AddSmoothingBias(const Expansion& mean, const Matrix& points, int feature,
                            const Vector& noise_scales, ErrorBudget& budget) {
  const Matrix columns = EvaluateBasis(mean.terms, points);
  Vector bias = 6 * columns * mean.coefficients;
  for (const auto& [shift, weight] : {std::pair{-2, 1}, {-1, -4}, {1, -4}, {2, 1}}) {
    Matrix shifted = points;
    shifted.col(feature) += shift * noise_scales;
    bias += weight * mean.Evaluate(shifted);
  }
  bias *= kThresholds.smoothing_bias_per_fourth_difference;
  Vector other_errors(points.rows());
  CombineErrors(budget).Evaluate(points, other_errors);
  if (!bias.allFinite() || bias.norm() < kThresholds.smoothing_bias_min_ratio * other_errors.norm())
    return {};
  budget.push_back(MakeErrorComponent(ErrorSource::kSmoothingBias,
                                      {mean.terms, SolveLeastSquares(columns, bias)}));
  return {bias.norm() / other_errors.norm(), kThresholds.smoothing_bias_dominant_ratio,
          static_cast<double>(points.rows())};
}

}  // namespace

TestResult AddDiscretizationErrors(const FitState& state, std::size_t unit_index,
                                   std::size_t output, ErrorBudget& budget) {
  const Unit& unit = state.iterate.units[unit_index];
  const std::optional<int> self_input = FindSelfInputIndex(unit, output);
  if (!self_input) return {};
  const ResidualSettings& settings = state.iterate.estimator_state.settings;
  const RegressionResult& regression = state.drift[unit_index][output];
  const ResidualMoments& moments = state.statistics.units[unit_index].moments[output];
  const InputScale& input = unit.input_map.inputs[*self_input];
  const int feature = Prior(unit.input_map).GetFeatures(InputSet{1} << *self_input).front();
  const double time_step = settings.median_time_step;

  if (!input.periodic && TestDecorrelation(moments, input.scale).IsSignificant()) {
    const double slope = kThresholds.unresolved_rate_times_step * input.scale / time_step;
    budget.push_back(MakeErrorComponent(
        ErrorSource::kUnresolvedRate,
        {{MakeMonomialTerm(MultiplyMonomial(kConstant, feature))}, Vector::Constant(1, slope)},
        /*relative_bias=*/1));
  }

  TestResult smoothing_bias;
  if (!input.periodic && !std::ranges::all_of(regression.mean.terms, IsPolynomial)) {
    // The diffusion's bins are few, and weight all steps equally.
    const Matrix& points =
        state.iterate.estimator_state.units[unit_index].log_diffusion[output].samples.features;
    const Vector diffusion =
        EvaluateDiffusion(unit.log_diffusion, points).col(static_cast<Index>(output));
    smoothing_bias =
        AddSmoothingBias(regression.mean, points, feature,
                         (2 * time_step * diffusion).cwiseSqrt() / input.scale, budget);
  }

  // The flow residual is exact without noise, and for a linear drift, so its relative bias is of
  // order (rate x step) x (one step's variance / the coordinate's variance).
  if (settings.uses_trapezoid || (settings.rk4_substep_count > 0 &&
                                  !std::ranges::all_of(regression.reported_terms, IsLinear))) {
    const double mean_square = settings.uses_trapezoid
                                   ? moments.ComputeMeanSquaredIncrement()
                                   : moments.ComputeMeanSquaredPredictionError();
    const int coordinate = unit.sites.front().outputs[output];
    const double variance_ratio =
        std::max(mean_square - 2 * settings.measurement_variance[coordinate], 0.0) /
        (input.scale * input.scale);
    const double bias = std::min(
        kThresholds.discretization_bias_factor * settings.max_rate * time_step * variance_ratio,
        1.0);
    budget.push_back(
        MakeErrorComponent(ErrorSource::kDiscretization,
                           {regression.mean.terms, bias * regression.mean.coefficients}, bias));
  }
  return smoothing_bias;
}

}  // namespace driftfield
