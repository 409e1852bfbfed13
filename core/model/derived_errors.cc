#include "core/model/derived_errors.h"

#include <cmath>

#include "core/numerics/products.h"

namespace driftfield {
namespace {

// Of a central difference, in units of the input's scale.
constexpr double kSlopeErrorStep = 1e-4;
// The error of log D where a constant has replaced the estimate.
constexpr double kExtrapolatedLogDiffusionError = 2;

Matrix ComputeInputFeatures(const Unit& unit, const Matrix& inputs) {
  Matrix features(inputs.rows(), unit.input_map.feature_count());
  unit.input_map.Apply(inputs, features);
  return features;
}

// Far from the data, `near` may have overflowed.
Eigen::ArrayXd BlendErrors(const Eigen::ArrayXd& near, const Eigen::ArrayXd& far,
                           const Eigen::ArrayXd& weights) {
  return (weights < 1).select((1 - weights) * near + weights * far, far);
}

}  // namespace

Matrix ComputeDiffusionErrors(const ModelData& model, FieldEvaluator& evaluator,
                              const Matrix& states) {
  const Index n = states.rows();
  Matrix weights(n, evaluator.dimension());
  evaluator.ComputeExtrapolationWeight(states, weights);
  Matrix errors(n, evaluator.dimension());
  evaluator.EvaluateDiffusion(states, errors);
  Vector log_errors = Vector::Constant(n, NAN);
  const Eigen::ArrayXd far = Eigen::ArrayXd::Constant(n, kExtrapolatedLogDiffusionError);
  for (const Unit& unit : model.units) {
    for (const Site& site : unit.sites) {
      if (unit.diffusion_uncertainty.empty()) {
        errors(Eigen::all, site.outputs).setConstant(NAN);
        continue;
      }
      const Matrix features = ComputeInputFeatures(unit, states(Eigen::all, site.inputs));
      for (std::size_t output = 0; output < site.outputs.size(); ++output) {
        const int k = site.outputs[output];
        unit.diffusion_uncertainty[output].Evaluate(features, log_errors);
        errors.col(k).array() *= BlendErrors(log_errors, far, weights.col(k));
      }
    }
  }
  return errors;
}

Matrix ComputeJacobianErrors(const ModelData& model, FieldEvaluator& evaluator,
                             const Matrix& states, const Matrix& jacobians) {
  const Index d = evaluator.dimension();
  const Structure& structure = model.description.system.structure;
  std::vector<Index> starts = {0};
  for (const auto& inputs : structure.inputs) starts.push_back(starts.back() + std::ssize(inputs));
  Matrix weights(states.rows(), d);
  evaluator.ComputeExtrapolationWeight(states, weights);
  const Vector scales = evaluator.GetScales();

  Matrix errors = Matrix::Zero(jacobians.rows(), jacobians.cols());
  for (const Unit& unit : model.units) {
    for (const Site& site : unit.sites) {
      const Matrix inputs = states(Eigen::all, site.inputs);
      for (Index column = 0; column < inputs.cols() && site.inputs[column] < d; ++column) {
        const int j = site.inputs[column];
        const double step = kSlopeErrorStep * std::abs(unit.input_map.inputs[column].scale);
        const Eigen::RowVectorXd shift = step * Eigen::RowVectorXd::Unit(inputs.cols(), column);
        const Matrix above = ComputeInputFeatures(unit, inputs.rowwise() + shift);
        const Matrix below = ComputeInputFeatures(unit, inputs.rowwise() - shift);
        for (std::size_t output = 0; output < site.outputs.size(); ++output) {
          const int i = site.outputs[output];
          const Index entry = structure.empty() ? i * d + j : starts[i] + column;
          const auto& [terms, factor] = unit.uncertainty[output];
          const Matrix differences = EvaluateBasis(terms, above) - EvaluateBasis(terms, below);
          errors.col(entry) =
              BlendErrors(Multiply(differences, factor).rowwise().norm() / (2 * step),
                          jacobians.col(entry).array().abs() +
                              unit.support.restoring_rate * scales[i] / scales[j],
                          weights.col(i));
        }
      }
    }
  }
  return errors;
}

}  // namespace driftfield
