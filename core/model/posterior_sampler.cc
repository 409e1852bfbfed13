#include "core/model/posterior_sampler.h"

#include <Eigen/Eigenvalues>
#include <algorithm>
#include <cmath>

#include "core/basis/basis_validation.h"
#include "core/basis/field_compiler.h"
#include "core/basis/field_sum.h"
#include "core/errors.h"
#include "core/numerics/field_checks.h"
#include "core/numerics/linear_algebra.h"
#include "core/numerics/products.h"

namespace driftfield {
namespace {

// A draw's departure is random, so its splines need less accuracy than an estimate's.
constexpr double kDrawSplineTolerance = 1e-3;
constexpr double kMinCoupledCorrelation = 0.1;
constexpr Index kMaxCoupledColumns = 600;
constexpr Index kMaxCouplingRows = 512;
// Of the logarithm of a noise parameter. A larger relative error means that it may be zero.
constexpr double kMaxLogParameterError = 1.5;

Vector DrawStandardNormals(Index count, std::mt19937_64& generator) {
  std::normal_distribution<double> normal;
  Vector values(count);
  for (double& value : values) value = normal(generator);
  return values;
}

void AddLogDiffusion(const Field& addend, Unit& unit) {
  AddField(addend, unit.log_diffusion);
  if (unit.diffusion_matrix) AddField(addend, unit.diffusion_matrix->log_scales);
  if (unit.support.centres.cols() == 0) return;
  // Far from the data, D follows its level on them.
  Matrix change(1, addend.output_count());
  Matrix centre = unit.support.centres.col(0).transpose();
  centre.conservativeResizeLike(Matrix::Zero(1, unit.input_map.feature_count()));
  addend.Evaluate(centre, change);
  unit.support.far_log_diffusion += change.transpose();
}

// The orthonormal matrix that is nearest to `columns`: columns (columns' columns)^(-1/2).
Matrix ComputePolarFactor(const Matrix& columns) {
  if (columns.cols() == 0) return columns;
  const Eigen::SelfAdjointEigenSolver<Matrix> solver(ComputeGram(columns));
  const double ridge = 1e-10 * solver.eigenvalues().maxCoeff() + 1e-300;
  const Matrix scaled = solver.eigenvectors() *
                        (solver.eigenvalues().array().abs() + ridge).rsqrt().matrix().asDiagonal();
  return Multiply(columns, Multiply(scaled, solver.eigenvectors().transpose()));
}

// The sample correlation of n steps is that of L (I + E) L', where E is symmetric with entries of
// variance 1 / n, and 2 / n on its diagonal. The square of I + E / 2 keeps it positive.
Matrix DrawCorrelation(const Matrix& correlation, double standard_error,
                       std::mt19937_64& generator) {
  const std::optional<Matrix> root = ComputeCholesky(correlation);
  if (!root) return correlation;
  const Index d = correlation.rows();
  const Matrix normals = DrawStandardNormals(d * d, generator).reshaped(d, d);
  const Matrix half_step =
      Matrix::Identity(d, d) + standard_error / std::sqrt(8) * (normals + normals.transpose());
  const Matrix covariance = ComputeGram(Multiply(half_step, root->transpose()));
  const Vector scales = covariance.diagonal().cwiseSqrt().cwiseInverse();
  return scales.asDiagonal() * covariance * scales.asDiagonal();
}

void DrawNoiseParameters(const Description& estimate, double amplitude, std::mt19937_64& generator,
                         ModelData& draw) {
  const auto draw_factor = [&](double value, std::optional<double> standard_error) {
    if (!(value > 0 && standard_error > 0)) return 1.0;
    return std::exp(amplitude * std::min(*standard_error / value, kMaxLogParameterError) *
                    DrawStandardNormals(1, generator)[0]);
  };
  for (Index j = 0; j < std::ssize(estimate.equations); ++j) {
    const Equation& equation = estimate.equations[j];
    Equation& drawn = draw.description.equations[j];
    const double factor =
        draw_factor(equation.measurement_variance, equation.measurement_variance_se);
    drawn.measurement_variance *= factor;
    if (MeasurementModel& measurement = draw.measurement; j < measurement.variance.size()) {
      measurement.variance[j] *= factor;
      measurement.relative_variance[j] *= factor;
      measurement.error_scale[j] *= std::sqrt(factor);
    }
    if (ColoredNoise& colored = draw.colored_noise; j < colored.variance.size()) {
      drawn.colored_noise_variance = colored.variance[j] *=
          draw_factor(equation.colored_noise_variance, equation.colored_noise_variance_se);
      drawn.noise_correlation_time = colored.correlation_time[j] *=
          draw_factor(equation.noise_correlation_time, equation.noise_correlation_time_se);
    }
  }
  if (draw.noise_correlation.rows() > 1) {
    const auto step_count = static_cast<double>(std::max<std::int64_t>(estimate.steps, 1));
    draw.noise_correlation =
        DrawCorrelation(draw.noise_correlation, amplitude / std::sqrt(step_count), generator);
  }
}

// Changes the total rate, and the sizes' mean and spread about that mean.
void DrawJumps(const Jumps& estimate, double amplitude, std::mt19937_64& generator,
               JumpProcess& process) {
  const Vector normals = amplitude * DrawStandardNormals(3, generator);
  const auto compute_factor = [](double value, double standard_error, double normal) {
    return value > 0 ? std::exp(std::min(standard_error / value, kMaxLogParameterError) * normal)
                     : 1;
  };
  const double rate_factor =
      compute_factor(estimate.rate, estimate.rate_standard_error, normals[0]);
  const double spread_factor =
      compute_factor(estimate.size_sd, estimate.size_sd_standard_error, normals[1]);
  const double mean_size = estimate.mean_size + estimate.mean_size_standard_error * normals[2];
  process.shared_rate *= rate_factor;
  for (JumpComponent& component : process.components) {
    component = {component.rate * rate_factor,
                 mean_size + spread_factor * (component.mean_size - estimate.mean_size),
                 component.size_sd * spread_factor};
  }
}

// Stored terms are validated only as far as the standard errors need it.
void CheckTermsCompile(const std::vector<Uncertainty>& uncertainties, Index feature_count) {
  try {
    for (const Uncertainty& uncertainty : uncertainties) {
      for (const Term& term : uncertainty.terms) ValidateCompilableTerm(term, feature_count);
    }
  } catch (const FieldError& error) {
    throw DataLoss("cannot draw from the posterior: a term is invalid: {}", error.what());
  }
}

}  // namespace

FitError GetFitError(const ModelData& model) {
  if (!model.description.has_standard_errors) return FitError::kNone;
  const bool lacks_diffusion = std::ranges::any_of(
      model.units, [](const Unit& unit) { return unit.diffusion_uncertainty.empty(); });
  return lacks_diffusion ? FitError::kDriftOnly : FitError::kComplete;
}

PosteriorSampler::PosteriorSampler(const ModelData& model) : model_(model), base_(model) {
  if (GetFitError(model) == FitError::kNone) {
    throw FailedPrecondition(
        "this model has no standard errors to draw from: it is itself a draw, or needs a fit with "
        "`method=auto`");
  }
  for (Unit& unit : base_.units) {
    CheckTermsCompile(unit.uncertainty, unit.input_map.feature_count());
    CheckTermsCompile(unit.diffusion_uncertainty, unit.input_map.feature_count());
    ranges_.push_back(ComputeFeatureRange(unit));
    unit.uncertainty.clear();
    unit.diffusion_uncertainty.clear();
  }
  base_.description.has_standard_errors = false;
  base_.description.parameters.clear();
  for (Equation& equation : base_.description.equations) {
    equation.terms.clear();
    equation.diffusion_terms.clear();
    equation.closed_form = false;
    equation.drift_formula = equation.diffusion_formula = {};
    equation.mean_diffusion_se = equation.measurement_variance_se = std::nullopt;
    equation.colored_noise_variance_se = equation.noise_correlation_time_se = std::nullopt;
  }
  CoupleDriftErrors();
}

PosteriorSampler::FeatureRange PosteriorSampler::ComputeFeatureRange(const Unit& unit) {
  // For features that the ellipsoids omit, such as those of covariates.
  constexpr double kDefaultHalfWidth = 4;
  const Index count = unit.input_map.feature_count();
  FeatureRange range{Vector::Constant(count, -kDefaultHalfWidth),
                     Vector::Constant(count, kDefaultHalfWidth)};
  if (unit.support.centres.cols() == 0) return range;
  const auto [min, max] = ComputeInsideBounds(unit.support);
  const Index covered_count = std::min(count, min.size());
  range.min.head(covered_count) = min.head(covered_count);
  range.max.head(covered_count) = max.head(covered_count);
  return range;
}

// An output's error is a linear functional of its noise: in orthonormal coordinates z = P' xi,
// where P is the polar factor of its weighted error functions on the data. So cov(z_i, z_j) =
// correlation(i, j) P_i' P_j.
void PosteriorSampler::CoupleDriftErrors() {
  const Matrix& correlation = model_.noise_correlation;
  const Rows& sample = model_.description.sample;
  if (model_.units.size() != 1 || correlation.size() == 0 || sample.rows() == 0) return;
  const Unit& unit = model_.units.front();
  std::vector<Index> offsets = {0};
  for (const Uncertainty& each : unit.uncertainty)
    offsets.push_back(offsets.back() + each.factor.cols());
  const Index d = correlation.rows();
  if ((correlation - Matrix::Identity(d, d)).cwiseAbs().maxCoeff() < kMinCoupledCorrelation ||
      offsets.back() > kMaxCoupledColumns)
    return;

  const Site& site = unit.sites.front();
  const Matrix values =
      sample(Eigen::seq(0, sample.rows() - 1, sample.rows() / kMaxCouplingRows + 1), site.inputs);
  Matrix features(values.rows(), unit.input_map.feature_count());
  unit.input_map.Apply(values, features);
  Matrix log_diffusion(values.rows(), unit.log_diffusion.output_count());
  unit.log_diffusion.Evaluate(features, log_diffusion);
  Matrix polar_factors(values.rows(), offsets.back());
  for (Index i = 0; i < std::ssize(unit.uncertainty); ++i) {
    const auto& [terms, factor] = unit.uncertainty[i];
    const Vector weights =
        ((log_diffusion.col(i).minCoeff() - log_diffusion.col(i).array()) / 2).exp();
    polar_factors.middleCols(offsets[i], factor.cols()) =
        ComputePolarFactor(weights.asDiagonal() * Multiply(EvaluateBasis(terms, features), factor));
  }
  Matrix covariance = ComputeGram(polar_factors);
  for (Index i = 0; i < std::ssize(unit.uncertainty); ++i) {
    for (Index j = 0; j < std::ssize(unit.uncertainty); ++j) {
      auto block = covariance.block(offsets[i], offsets[j], offsets[i + 1] - offsets[i],
                                    offsets[j + 1] - offsets[j]);
      block *= correlation(site.outputs[i], site.outputs[j]);
      if (i == j) block.setIdentity();
    }
  }
  if (covariance.allFinite()) coupling_factor_ = ComputeLowRankFactor(covariance, 1e-9);
}

std::vector<Vector> PosteriorSampler::DrawDriftNormals(const Unit& unit,
                                                       std::mt19937_64& generator) const {
  const Vector coupled = coupling_factor_ * DrawStandardNormals(coupling_factor_.cols(), generator);
  std::vector<Vector> normals;
  Index offset = 0;
  for (const Uncertainty& uncertainty : unit.uncertainty) {
    const Index count = uncertainty.factor.cols();
    normals.push_back(coupled.size() > 0 ? coupled.segment(offset, count)
                                         : DrawStandardNormals(count, generator));
    offset += count;
  }
  return normals;
}

ModelData PosteriorSampler::Draw(std::uint64_t seed, std::uint64_t index, double amplitude) const {
  constexpr std::uint64_t kGoldenRatio = 0x9e3779b97f4a7c15;
  std::mt19937_64 generator(seed * kGoldenRatio + index);
  const Description& description = model_.description;
  ModelData draw = base_;
  for (std::size_t u = 0; u < draw.units.size(); ++u) {
    const Unit& unit = model_.units[u];
    Unit& drawn = draw.units[u];
    const auto compile_error = [&](const std::vector<Uncertainty>& uncertainties,
                                   const std::vector<Vector>& normals) {
      std::vector<Expansion> errors;
      for (std::size_t k = 0; k < uncertainties.size(); ++k)
        errors.push_back(
            {uncertainties[k].terms, amplitude * uncertainties[k].factor * normals[k]});
      return CompileField(errors, ranges_[u].min, ranges_[u].max, kDrawSplineTolerance);
    };
    AddField(compile_error(unit.uncertainty, DrawDriftNormals(unit, generator)), drawn.drift);
    std::vector<Vector> normals;
    for (const Uncertainty& uncertainty : unit.diffusion_uncertainty)
      normals.push_back(DrawStandardNormals(uncertainty.factor.cols(), generator));
    if (!normals.empty())
      AddLogDiffusion(compile_error(unit.diffusion_uncertainty, normals), drawn);
    for (std::size_t k = 0; k < unit.jumps.size(); ++k) {
      const std::size_t i = description.system.structure.empty() ? unit.sites[0].outputs[k] : u;
      if (i < description.equations.size() && description.equations[i].jumps)
        DrawJumps(*description.equations[i].jumps, amplitude, generator, drawn.jumps[k]);
    }
  }
  DrawNoiseParameters(description, amplitude, generator, draw);
  return draw;
}

std::shared_ptr<const Model> DrawModel(const Model& model, std::uint64_t index) {
  return std::make_shared<const Model>(PosteriorSampler(model.data()).Draw(/*seed=*/0, index));
}

}  // namespace driftfield
