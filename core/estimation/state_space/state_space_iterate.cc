#include "core/estimation/state_space/state_space_iterate.h"

#include <algorithm>
#include <cfloat>
#include <cmath>
#include <memory>
#include <utility>

#include "core/basis/field_compiler.h"
#include "core/basis/term_list.h"
#include "core/numerics/columns.h"
#include "core/numerics/gaussian.h"
#include "core/numerics/linear_algebra.h"

namespace driftfield {
namespace {

struct CompiledIterate {
  InputMap input_map;
  Vector min_features;
  Vector max_features;
  Field drift;
  Field log_diffusion;
  Vector max_log_diffusions;
};

void ComputeClampedFeatures(const InputMap& input_map, const Vector& min_features,
                            const Vector& max_features, MatrixView inputs, MatrixSpan features) {
  constexpr double kRelativeMargin = 0.25;
  input_map.Apply(inputs, features);
  for (Index j = 0; j < features.cols(); ++j) {
    const double margin = kRelativeMargin * (max_features[j] - min_features[j]);
    ClampColumn(features.col(j).data(), features.rows(), min_features[j] - margin,
                max_features[j] + margin);
  }
}

class IterateEvaluator final : public SdeEvaluator {
 public:
  explicit IterateEvaluator(std::shared_ptr<const CompiledIterate> compiled)
      : compiled_(std::move(compiled)) {}

  void EvaluateDrift(MatrixView inputs, MatrixSpan out) override {
    compiled_->drift.Evaluate(ComputeFeatures(inputs), out);
  }

  void EvaluateDiffusion(MatrixView inputs, MatrixSpan out) override {
    compiled_->log_diffusion.Evaluate(ComputeFeatures(inputs), out);
    for (Index j = 0; j < out.cols(); ++j)
      ClampColumn(out.col(j).data(), out.rows(), -600, compiled_->max_log_diffusions[j]);
    ExpInPlace(out);
  }

  bool HasConstantDiffusion() const override {
    const Field& field = compiled_->log_diffusion;
    return field.monomials.size() == 1 && field.IsPolynomial();
  }

 private:
  MatrixView ComputeFeatures(MatrixView inputs) {
    if (features_.rows() < inputs.rows())
      features_.resize(inputs.rows(), compiled_->min_features.size());
    ComputeClampedFeatures(compiled_->input_map, compiled_->min_features, compiled_->max_features,
                           inputs, features_.topRows(inputs.rows()));
    return features_.topRows(inputs.rows());
  }

  std::shared_ptr<const CompiledIterate> compiled_;
  Matrix features_;
};

void ShiftNoiseParameter(const NoiseParameter& parameter, double step, StateSpaceModel& model) {
  const int i = parameter.coordinate;
  switch (parameter.kind) {
    using enum NoiseParameter::Kind;
    case kDiffusion:
      model.diffusion_factors[i] *= 1 + step;
      break;
    case kMeasurementVariance:
      model.measurement.variance[i] *= 1 + step;
      break;
    case kRelativeVariance:
      model.measurement.relative_variance[i] *= 1 + step;
      break;
    case kSquaredErrorScale:
      model.measurement.error_scale[i] *= std::sqrt(1 + step);
      break;
    case kColoredVariance:
      model.colored_noise.variance[i] *= 1 + step;
      break;
    case kColoredRate:
      model.colored_noise.correlation_time[i] /= 1 + step;
      break;
    case kCorrelation:
      model.noise_correlation(parameter.other_coordinate, i) =
          model.noise_correlation(i, parameter.other_coordinate) += step;
      break;
  }
}

}  // namespace

Prior StateSpaceIterate::MakeDriftPrior() const {
  // The filter sees the drift blurred, so a nonlinear term needs more evidence than otherwise.
  constexpr double kPenaltyMultiplier = 1.2;
  Prior prior(input_map, Prior::Role::kDrift, kPenaltyMultiplier, resolution);
  prior.DeclareCovariates(prior.input_count() - order * static_cast<int>(coordinate_count()));
  return prior;
}

std::vector<Index> StateSpaceIterate::ComputeOffsets() const {
  std::vector<Index> offsets = {0};
  for (const OutputIterate& output : outputs)
    offsets.push_back(offsets.back() + output.drift.coefficients.size());
  return offsets;
}

std::pair<Vector, Vector> StateSpaceIterate::ComputeInputBounds(double relative_margin) const {
  Vector min_inputs = Vector::Constant(prior_sd.size(), -DBL_MAX);
  Vector max_inputs = -min_inputs;
  for (Index j = 0, feature = 0; j < min_inputs.size();
       feature += input_map.inputs[j++].periodic ? 2 : 1) {
    const InputScale& input = input_map.inputs[j];
    if (input.periodic) continue;
    const double margin = relative_margin * (max_features[feature] - min_features[feature]);
    min_inputs[j] = input.origin + input.scale * (min_features[feature] - margin);
    max_inputs[j] = input.origin + input.scale * (max_features[feature] + margin);
  }
  return {min_inputs, max_inputs};
}

Matrix StateSpaceIterate::ComputeFeatures(MatrixView inputs) const {
  Matrix features(inputs.rows(), min_features.size());
  ComputeClampedFeatures(input_map, min_features, max_features, inputs, features);
  return features;
}

Expansion RemoveZeroTerms(const Expansion& expansion) {
  Expansion result;
  std::vector<double> coefficients;
  Index first = 0;
  for (const Term& term : expansion.terms) {
    const auto own = expansion.coefficients.segment(first, term.column_count());
    if (std::exchange(first, first + own.size()) > 0 && own.isZero(0)) continue;
    result.terms.push_back(term);
    coefficients.insert(coefficients.end(), own.begin(), own.end());
  }
  result.coefficients = Eigen::Map<Vector>(coefficients.data(), std::ssize(coefficients));
  return result;
}

Vector ExpressInTerms(const Expansion& expansion, const std::vector<Term>& terms) {
  Vector coefficients = Vector::Zero(CountColumns(terms));
  coefficients(FindColumns(expansion.terms, terms)) = expansion.coefficients;
  return coefficients;
}

StateSpaceModel MakeStateSpaceModel(const StateSpaceIterate& iterate) {
  std::vector<Expansion> drifts;
  std::vector<Expansion> log_diffusions;
  Vector max_log_diffusions(iterate.coordinate_count());
  for (const OutputIterate& output : iterate.outputs) {
    max_log_diffusions[std::ssize(drifts)] = output.max_log_diffusion;
    drifts.push_back(RemoveZeroTerms(output.drift));
    log_diffusions.push_back(output.log_diffusion);
  }
  const auto compiled = std::make_shared<const CompiledIterate>(
      CompiledIterate{iterate.input_map, iterate.min_features, iterate.max_features,
                      CompileField(drifts, iterate.min_features, iterate.max_features),
                      CompileField(log_diffusions, iterate.min_features, iterate.max_features),
                      max_log_diffusions});
  Vector min_inputs = Vector::Constant(iterate.prior_sd.size(), -DBL_MAX);
  Vector max_inputs = -min_inputs;
  // Before the first sample of states, the velocities' range is not known.
  if (iterate.states.rows() > 0)
    std::tie(min_inputs, max_inputs) = iterate.ComputeInputBounds(/*relative_margin=*/1);
  return {.order = iterate.order,
          .make_evaluator = [compiled] { return std::make_unique<IterateEvaluator>(compiled); },
          .diffusion_factors = Vector::Ones(iterate.coordinate_count()),
          .noise_correlation = iterate.noise_correlation,
          .colored_noise = iterate.colored_noise,
          .measurement = iterate.measurement,
          .prior_mean = iterate.prior_mean,
          .prior_sd = iterate.prior_sd,
          .min_inputs = min_inputs,
          .max_inputs = max_inputs,
          .season_rate = iterate.season_rate};
}

StateSpaceIterate ApplyStep(StateSpaceIterate iterate, const Vector& step) {
  const std::vector<Index> offsets = iterate.ComputeOffsets();
  StateSpaceModel noise{.diffusion_factors = Vector::Ones(iterate.coordinate_count()),
                        .noise_correlation = iterate.noise_correlation,
                        .colored_noise = iterate.colored_noise,
                        .measurement = iterate.measurement};
  Index next = offsets.back();
  for (const NoiseParameter& parameter : iterate.noise_parameters)
    ShiftNoiseParameter(parameter, step[next++], noise);
  // The positive definite matrices are convex, so this ends.
  while (!ComputeCholesky(noise.noise_correlation))
    noise.noise_correlation = (noise.noise_correlation + iterate.noise_correlation) / 2;
  iterate.noise_correlation = std::move(noise.noise_correlation);
  iterate.colored_noise = std::move(noise.colored_noise);
  iterate.measurement = std::move(noise.measurement);
  for (Index i = 0; i < iterate.coordinate_count(); ++i) {
    OutputIterate& output = iterate.outputs[i];
    output.drift.coefficients += step.segment(offsets[i], offsets[i + 1] - offsets[i]);
    output.max_log_diffusion += std::log(noise.diffusion_factors[i]);
    output.log_diffusion.coefficients[0] += std::log(noise.diffusion_factors[i]);
  }
  if (iterate.earlier_rows.gradient.size() > 0)
    iterate.earlier_rows.gradient -= iterate.earlier_rows.gram * step;
  return iterate;
}

std::vector<ShiftedModel> ShiftNoiseParameters(const StateSpaceIterate& iterate,
                                               const StateSpaceModel& model) {
  constexpr double kStep = 1e-5;
  constexpr double kMaxDerivative = 1.5;  // A linear filter's log variances have at most 1.
  std::vector<ShiftedModel> shifted;
  for (const NoiseParameter& parameter : iterate.noise_parameters) {
    shifted.push_back({model, kStep, kMaxDerivative});
    ShiftNoiseParameter(parameter, kStep, shifted.back().model);
    if (parameter.kind == NoiseParameter::Kind::kCorrelation)
      shifted.back().max_derivative /=
          1 - std::abs(model.noise_correlation(parameter.coordinate, parameter.other_coordinate));
  }
  return shifted;
}

}  // namespace driftfield
