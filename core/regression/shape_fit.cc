#include "core/regression/shape_fit.h"

#include <algorithm>
#include <cmath>

namespace driftfield {
namespace {

constexpr double kMaxSlope = 60;

// Of the amplitudes' prior, in units of the term's scale.
constexpr double kAmplitudeVariance = 9;
constexpr double kMinLmGain = 0.03;
constexpr double kMinSlope = 0.5;

// The shapes' projected normal equations, and the objective of their amplitudes alone, without the
// derivative columns.
struct LmIterate {
  std::vector<Term> shapes;
  Matrix sparsity;
  Vector quality;
  std::vector<Index> amplitude_columns;  // The first column of each shape.
  Vector precisions;                     // Of the amplitudes' prior.
  Vector amplitudes;
  double objective = -HUGE_VAL;
};

LmIterate EvaluateIterate(const DesignMatrix& design, const ResidualProjection& projection,
                          std::vector<Term> shapes) {
  const Matrix columns = design.ComputeWeightedColumns(shapes);
  auto [sparsity, quality] = projection.Project(columns);
  LmIterate iterate{std::move(shapes), std::move(sparsity), std::move(quality)};
  iterate.precisions.resize(static_cast<Index>(iterate.shapes.size()));
  double cost = 0;
  Index first = 0;
  for (const Term& shape : iterate.shapes) {
    iterate.precisions[static_cast<Index>(iterate.amplitude_columns.size())] =
        1 / (kAmplitudeVariance * design.ComputeVarianceScale(shape, columns.col(first)));
    iterate.amplitude_columns.push_back(first);
    first += shape.column_count();
    cost += ComputeSharpnessCost(shape);
  }
  Matrix precision = iterate.sparsity(iterate.amplitude_columns, iterate.amplitude_columns);
  precision.diagonal() += iterate.precisions;
  if (const std::optional<Matrix> root = ComputeInverseCholesky(precision)) {
    const Vector whitened = *root * Vector(iterate.quality(iterate.amplitude_columns));
    iterate.amplitudes = root->transpose() * whitened;
    iterate.objective = whitened.squaredNorm() / 2 - cost;
  }
  return iterate;
}

// The inverse Cholesky factor of the Gauss-Newton matrix in the columns' coefficients, with
// `damping` times each parameter's prior precision added.
std::optional<Matrix> FactorizeGaussNewton(const LmIterate& iterate, double damping) {
  Matrix precision = iterate.sparsity;
  for (Index s = 0; s < iterate.amplitudes.size(); ++s) {
    const Index amplitude_column = iterate.amplitude_columns[s];
    precision(amplitude_column, amplitude_column) += iterate.precisions[s];
    precision.diagonal()
        .segment(amplitude_column + 1, iterate.shapes[s].parameters.size())
        .array() += damping / (iterate.amplitudes[s] * iterate.amplitudes[s] + 1e-200);
  }
  return ComputeInverseCholesky(precision);
}

void ClampParameters(const BinnedSamples& samples, Term& shape) {
  const auto input_count = static_cast<Index>(shape.subset.size());
  Vector& parameters = shape.parameters;
  if (HasDomainBoundary(shape.ridge_function)) {
    const double min_projection =
        (parameters[0] * samples.features.col(shape.subset[0])).minCoeff();
    const double slope = std::abs(parameters[0]);
    const double gap =
        std::clamp(std::max(min_projection + parameters[1], 0.3), slope / 1e8, slope * 4);
    parameters.head(2) << parameters[0] / gap, 1 - min_projection / gap;
  } else {
    // Below kMinSlope, a shape is indistinguishable from a polynomial.
    const double slope_norm = parameters.head(input_count).norm();
    const double limit = shape.ridge_function == RidgeFunction::kExponential ? 6 : kMaxSlope;
    parameters.head(input_count + 1) *= std::clamp(slope_norm, kMinSlope, limit) / slope_norm;
  }
  if (HasExponent(shape.ridge_function)) {
    const double limit = shape.ridge_function == RidgeFunction::kHill ? 1.3 : 3;
    parameters[input_count + 1] = std::clamp(parameters[input_count + 1], -limit, limit);
  }
  if (shape.IsProduct())
    parameters.tail(1) = parameters.tail(1).cwiseMax(-kMaxShift).cwiseMin(kMaxShift);
}

// The same shape on `features`. New features get zero weight.
Term ChangeFeatures(const Term& shape, const std::vector<int>& features) {
  const auto input_count = static_cast<Index>(shape.subset.size());
  const Index other_count = shape.parameters.size() - input_count;
  Term updated = shape;
  updated.subset = features;
  updated.parameters = Vector::Zero(static_cast<Index>(features.size()) + other_count);
  updated.parameters.tail(other_count) = shape.parameters.tail(other_count);
  for (Index j = 0; j < input_count; ++j) {
    const auto position = std::find(features.begin(), features.end(), shape.subset[j]);
    if (position != features.end())
      updated.parameters[position - features.begin()] = shape.parameters[j];
  }
  return updated;
}

}  // namespace

FittedShapes FitShapes(const DesignMatrix& design, const ResidualProjection& projection,
                       std::vector<Term> shapes, int max_step_count) {
  LmIterate best = EvaluateIterate(design, projection, std::move(shapes));
  const double initial_objective = best.objective;
  double damping = 2;
  for (int step = 0; step < max_step_count && std::isfinite(initial_objective); ++step) {
    const std::optional<Matrix> root = FactorizeGaussNewton(best, damping);
    if (!root) {
      damping *= 10;
      continue;
    }
    const Vector whitened = *root * best.quality;
    const Vector coefficients = root->transpose() * whitened;
    const double fit = best.amplitudes.dot(Vector(best.quality(best.amplitude_columns)));
    if ((whitened.squaredNorm() - fit) / 2 < kMinLmGain) break;

    std::vector<Term> updated = best.shapes;
    double max_change = 0;
    for (Index s = 0; s < best.amplitudes.size(); ++s) {
      const Vector change =
          coefficients.segment(best.amplitude_columns[s] + 1, updated[s].parameters.size()) /
          best.amplitudes[s];
      max_change = std::max(max_change, change.lpNorm<Eigen::Infinity>());
      updated[s].parameters += change.cwiseProduct(updated[s].ComputeParameterPriorScales());
      ClampParameters(design.samples(), updated[s]);
    }
    if (!(max_change < 1.5)) {  // Outside the trust region: reject without evaluating.
      damping *= 4;
      if (damping < 1e15) --step;
      continue;
    }
    LmIterate next = EvaluateIterate(design, projection, std::move(updated));
    if (next.objective > best.objective) {
      best = std::move(next);
      damping = std::max(1.0, damping / 5);
    } else {
      // Enough to at least halve the step, however precise the data are.
      damping = std::max(5 * damping, (whitened.squaredNorm() - fit) / (max_change * max_change));
    }
  }

  FittedShapes fitted{best.shapes, Vector::Zero(best.quality.size() - best.precisions.size())};
  if (!std::isfinite(initial_objective)) return fitted;
  fitted.gain = best.objective - initial_objective;
  if (const std::optional<Matrix> root = FactorizeGaussNewton(best, 1)) {
    for (Index s = 0; s < best.amplitudes.size(); ++s) {
      const Vector prior_scales =
          best.shapes[s].ComputeParameterPriorScales() / std::abs(best.amplitudes[s]);
      for (Index j = 0; j < prior_scales.size(); ++j) {
        fitted.standard_errors[best.amplitude_columns[s] - s + j] =
            root->col(best.amplitude_columns[s] + 1 + j).norm() * prior_scales[j];
      }
    }
  }
  return fitted;
}

Term FitDirection(const DesignMatrix& design, const ResidualProjection& projection,
                  const Term& shape, const std::vector<int>& features) {
  constexpr double kMinZScore = 2.3;
  FittedShapes fitted = FitShapes(design, projection, {ChangeFeatures(shape, features)}, 12);
  while (true) {
    const Term& current = fitted.shapes.front();
    const auto input_count = static_cast<Index>(current.subset.size());
    const Vector z_scores = current.parameters.head(input_count)
                                .cwiseAbs()
                                .cwiseQuotient(fitted.standard_errors.head(input_count));
    const double threshold = std::min(kMinZScore, z_scores.maxCoeff());
    std::vector<int> significant_features;
    for (Index j = 0; j < input_count; ++j) {
      if (!(z_scores[j] < threshold)) significant_features.push_back(current.subset[j]);
    }
    if (significant_features.size() == current.subset.size()) return current;
    fitted = FitShapes(design, projection, {ChangeFeatures(current, significant_features)}, 6);
  }
}

}  // namespace driftfield
