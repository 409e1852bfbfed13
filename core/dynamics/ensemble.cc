#include "core/dynamics/ensemble.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>

#include "core/dynamics/colored_noise.h"
#include "core/dynamics/noise_rotation.h"
#include "core/dynamics/normals.h"
#include "core/numerics/sampling.h"

namespace driftfield {
namespace {

// The colored noise uses the draws from this one on, which no white noise reaches.
constexpr std::uint64_t kFirstColoredDraw = std::uint64_t{1} << 63;

// Cholesky factors of many d x d matrices at once, in place: one a row, with entry (i, j) in
// column i + j d. A pivot that is not positive counts as zero. With `bounds_variances`, an
// indefinite matrix loses covariance, so that a small pivot cannot inflate a later variance.
void FactorCholeskyBatch(MatrixSpan entries, Index d, bool bounds_variances = false) {
  const auto at = [&](Index i, Index j) { return entries.col(i + j * d).array(); };
  for (Index j = 0; j < d; ++j) {
    for (Index i = j; i < d; ++i) {
      for (Index k = 0; k < j; ++k) at(i, j) -= at(i, k) * at(j, k);
      if (i == j) {
        at(j, j) = at(j, j).max(0).sqrt();
      } else {
        at(i, j) = (at(j, j) > 1e-6).select(at(i, j) / at(j, j), 0);
        if (bounds_variances)
          at(i, j) = at(i, j).sign() * at(i, j).abs().min(at(i, i).max(0).sqrt());
      }
    }
  }
}

// The spectral radius of the Jacobian at each probe, by power iteration on finite differences,
// which costs O(d).
Vector EstimateDriftRates(FieldEvaluator& evaluator, const Matrix& probes, const Vector& scales) {
  constexpr int kWarmUpIterations = 4;
  constexpr int kAveragedIterations = 8;
  constexpr double kPerturbation = 1e-4;
  Matrix drift(probes.rows(), probes.cols());
  Matrix direction(probes.rows(), probes.cols());
  evaluator.EvaluateDrift(probes, drift);
  for (Index i = 0; i < direction.size(); ++i)
    direction(i) = std::sin(1.0 + static_cast<double>(i * i));
  direction.rowwise().normalize();
  Vector log_rates = Vector::Zero(probes.rows());
  for (int iteration = 0; iteration < kWarmUpIterations + kAveragedIterations; ++iteration) {
    const Matrix perturbed = probes + kPerturbation * direction * scales.asDiagonal();
    evaluator.EvaluateDrift(perturbed, direction);
    direction = (direction - drift) * (kPerturbation * scales).cwiseInverse().asDiagonal();
    const Vector growth = direction.rowwise().norm().cwiseMax(1e-300);
    direction.array().colwise() /= growth.array();
    if (iteration >= kWarmUpIterations)
      log_rates.array() += growth.array().log() / kAveragedIterations;
  }
  return log_rates.array().exp();
}

// At each probe, the larger of the rate at which the noise changes log D and the rate at which it
// diffuses across the data's scale.
Vector EstimateNoiseRates(FieldEvaluator& evaluator, const Matrix& probes, const Vector& scales) {
  constexpr double kPerturbation = 1e-3;
  Matrix diffusion(probes.rows(), probes.cols());
  Matrix perturbed_diffusion(probes.rows(), probes.cols());
  evaluator.EvaluateDiffusion(probes, diffusion);
  const Matrix perturbation = kPerturbation * diffusion.cwiseSqrt();
  const Vector crossing =
      (perturbation * scales.cwiseInverse().asDiagonal()).rowwise().maxCoeff() / kPerturbation;
  const Vector inverse = crossing.cwiseMax(1e-300).cwiseInverse();
  evaluator.EvaluateDiffusion(probes + inverse.asDiagonal() * perturbation, perturbed_diffusion);
  const Eigen::ArrayXXd ratio =
      (diffusion.array() > 0).select(perturbed_diffusion.array() / diffusion.array(), 1);
  const Eigen::ArrayXd slope = ratio.log().abs().rowwise().maxCoeff() / kPerturbation;
  return crossing.array().square() * slope.isFinite().select(slope, 0).square().max(1);
}

}  // namespace

Ensemble::Ensemble(const ModelData& model, std::uint64_t seed, const CovariatePath& covariates)
    : evaluator_(model),
      covariates_(covariates),
      seed_(seed),
      correlation_(model.noise_correlation),
      correlation_factor_(correlation_),
      constant_diffusion_(evaluator_.HasConstantDiffusion()),
      colored_model_(model.colored_noise),
      jumps_(model, seed),
      boundaries_(model, seed) {
  FactorCholeskyBatch(Eigen::Map<Matrix>(correlation_factor_.data(), 1, correlation_factor_.size()),
                      correlation_.rows());
}

void Ensemble::Reset(std::vector<std::uint32_t> paths, Matrix states, std::uint64_t steps_taken,
                     Matrix colored_noise) {
  paths_ = std::move(paths);
  states_ = std::move(states);
  steps_taken_ = steps_taken;
  has_normals_ = false;
  jumps_.Reset(paths_);
  boundaries_.Reset(paths_);

  const Index n = states_.rows();
  const Index padded = (states_.size() + kNormalsBlock - 1) / kNormalsBlock * kNormalsBlock;
  element_paths_.resize(padded);
  element_coordinates_.resize(padded);
  for (Index k = 0; k < states_.cols(); ++k) {
    std::copy(paths_.begin(), paths_.end(), element_paths_.begin() + k * n);
    std::fill_n(element_coordinates_.begin() + k * n, n, k);
  }
  normals_.resize(4 * padded);
  inside_.resize(n);
  for (Matrix* matrix : {&drift_, &diffusion_, &middle_drift_, &middle_diffusion_}) {
    matrix->resizeLike(states_);
  }
  evaluator_.SetCovariates(covariates_.Evaluate(elapsed_time_));
  evaluator_.EvaluateDrift(states_, drift_, inside_);
  EvaluateNoise();

  colored_noise_ = std::move(colored_noise);
  if (colored_model_.variance.size() == 0) {
    colored_noise_.resize(n, 0);
  } else if (steps_taken == 0) {
    DrawColoredNormals(0);
    colored_noise_ = colored_normals_.col(0).head(states_.size()).reshaped(n, states_.cols()) *
                     colored_model_.variance.cwiseSqrt().asDiagonal();
  }
}

void Ensemble::Reset(Index first_path, Matrix states, std::uint64_t steps_taken,
                     Matrix colored_noise) {
  std::vector<std::uint32_t> paths(states.rows());
  std::iota(paths.begin(), paths.end(), first_path);
  Reset(std::move(paths), std::move(states), steps_taken, std::move(colored_noise));
}

void Ensemble::Advance(double step, std::int64_t count) {
  for (std::int64_t i = 1; i <= count; ++i) TakeStep(step, /*update_inside=*/i == count);
}

Vector Ensemble::DrawExponentials() {
  DrawNormals(std::numeric_limits<std::uint64_t>::max());
  has_normals_ = false;
  return (GetNormals(0).col(0).cwiseAbs2() + GetNormals(1).col(0).cwiseAbs2()) / 2;
}

void Ensemble::AdvanceTime(double duration) {
  elapsed_time_ += duration;
  if (!covariates_.is_constant()) evaluator_.SetCovariates(covariates_.Evaluate(elapsed_time_));
}

void Ensemble::DrawNormals(std::uint64_t draw) {
  FillNormals(seed_, draw, element_paths_.data(), element_coordinates_.data(),
              std::ssize(element_paths_), normals_.data());
  has_normals_ = true;
}

Eigen::Map<Matrix> Ensemble::GetNormals(Index plane) {
  return {normals_.data() + plane * element_paths_.size(), states_.rows(), states_.cols()};
}

void Ensemble::EvaluateNoise() {
  evaluator_.EvaluateDiffusion(states_, diffusion_);
  root_diffusion_ = diffusion_.cwiseSqrt();
  if (!evaluator_.HasStateDependentCorrelation()) return;
  correlations_.resize(states_.rows(), correlation_.size());
  evaluator_.EvaluateCorrelations(states_, correlations_);
}

void Ensemble::CorrelateNormals(Eigen::Map<Matrix> normals) {
  if (correlations_.size() > 0) {
    factors_ = correlations_;
    return ApplyFactors(normals);
  }
  for (Index i = correlation_factor_.rows() - 1; i > 0; --i) {
    addends_.resize(i + 1);
    for (Index j = 0; j <= i; ++j) addends_[j] = {correlation_factor_(i, j), &normals(0, j)};
    SumColumns(addends_, &normals(0, i), normals.rows());
  }
}

// Gives the normals the covariance 2 D(middle) - D(start), relative to the diagonal of D(start).
void Ensemble::ScaleSecondNoise(Eigen::Map<Matrix> normals) {
  evaluator_.EvaluateDiffusion(states_, middle_diffusion_);
  auto ratio = middle_diffusion_.array();
  ratio /= diffusion_.array().max(std::numeric_limits<double>::min());
  const Index d = correlation_.rows();
  if (d == 0) {
    normals.array() *= (2 * ratio - 1).max(0).sqrt();
    return;
  }
  ratio = ratio.sqrt();
  factors_.resize(states_.rows(), d * d);
  if (correlations_.size() > 0) evaluator_.EvaluateCorrelations(states_, factors_);
  for (Index j = 0; j < d; ++j) {
    for (Index i = j; i < d; ++i) {
      auto entries = factors_.col(i + j * d).array();
      const auto gains = 2 * ratio.col(i) * ratio.col(j);
      if (correlations_.size() > 0) {
        entries = entries * gains - correlations_.col(i + j * d).array();
      } else {
        entries = correlation_(i, j) * (gains - 1);
      }
    }
  }
  ApplyFactors(normals);
}

// Gives the normals the covariances that `factors_` holds, which become their Cholesky factors.
void Ensemble::ApplyFactors(Eigen::Map<Matrix> normals) {
  const Index d = correlation_.rows();
  FactorCholeskyBatch(factors_, d, /*bounds_variances=*/correlations_.size() > 0);
  for (Index i = d - 1; i >= 0; --i) {
    normals.col(i).array() *= factors_.col(i + i * d).array();
    for (Index j = 0; j < i; ++j) {
      normals.col(i) += factors_.col(i + j * d).cwiseProduct(normals.col(j));
    }
  }
}

void Ensemble::DrawColoredNormals(std::uint64_t draw) {
  colored_normals_.resize(std::ssize(element_paths_), 4);
  FillNormals(seed_, kFirstColoredDraw + draw, element_paths_.data(), element_coordinates_.data(),
              colored_normals_.rows(), colored_normals_.data());
}

void Ensemble::AddColoredNoise(double half_step, Index half_index) {
  if (colored_noise_.size() == 0) return;
  if (half_index == 0) DrawColoredNormals(steps_taken_);
  const auto get_normals = [&](Index plane) {
    return Eigen::Map<const Matrix>(&colored_normals_(0, plane), states_.rows(), states_.cols());
  };
  colored_integrals_.resizeLike(states_);
  AdvanceColoredNoise(colored_model_, half_step, get_normals(2 * half_index),
                      get_normals(2 * half_index + 1), colored_noise_, colored_integrals_);
  states_ += colored_integrals_;
}

void Ensemble::TakeStep(double step, bool update_inside) {
  // One draw serves two steps.
  const auto parity = static_cast<Index>(steps_taken_ % 2);
  if (parity == 0 || !has_normals_) DrawNormals(steps_taken_ / 2);
  ++steps_taken_;
  const auto first = GetNormals(2 * parity);
  const auto second = GetNormals(2 * parity + 1);
  const double half_step = step / 2;
  const double root_step = std::sqrt(step);  // A half step's noise has the variance 2 D half.

  boundaries_.BeginStep(states_);
  CorrelateNormals(first);
  const Addend current_state{1, states_.data()};
  const auto noise = [&](const auto& normals) {
    return Addend{root_step, normals.data(), root_diffusion_.data()};
  };
  SumColumns(std::array{Addend{half_step, drift_.data()}, noise(first), current_state},
             states_.data(), states_.size());
  jumps_.AddJumps(steps_taken_, 0, half_step, diffusion_, states_);
  AddColoredNoise(half_step, 0);
  AdvanceTime(half_step);
  boundaries_.HoldAbsorbedPaths(states_);
  evaluator_.EvaluateDrift(states_, middle_drift_);
  if (constant_diffusion_) {
    CorrelateNormals(second);
  } else {
    ScaleSecondNoise(second);
  }
  SumColumns(std::array{Addend{step, middle_drift_.data()}, Addend{-half_step, drift_.data()},
                        noise(second), current_state},
             states_.data(), states_.size());
  jumps_.AddJumps(steps_taken_, 1, half_step, diffusion_, states_);
  AddColoredNoise(half_step, 1);
  AdvanceTime(half_step);

  boundaries_.EndStep(steps_taken_, step, diffusion_, states_);
  evaluator_.EvaluateDrift(states_, drift_, update_inside ? inside_ : std::span<std::uint8_t>());
  if (!constant_diffusion_) EvaluateNoise();
}

double ChooseInnerStep(const ModelData& model, const Vector& start,
                       const CovariatePath& covariates) {
  // Upper bounds on step * the RMS rate, and on step * the maximum rate.
  constexpr double kAccuracyBound = 0.1;
  constexpr double kStabilityBound = 0.7;
  // The same on step * the noise's rotation rate, which is infinite for a singular D, and on the
  // factor by which that may shorten the step.
  constexpr double kRotationBound = 0.5;
  constexpr double kMaxRotationCost = 30;

  FieldEvaluator evaluator(model);
  const Rows& sample = model.description.sample;
  const Index count = std::min(sample.rows(), std::max<Index>(2, evaluator.block_rows() / 2));
  Matrix probes(count + 1, start.size());
  Matrix probe_covariates = covariates.Evaluate(0).replicate(count + 1, 1);
  for (Index i = 0; i < count; ++i) {
    probes.row(i) = sample.row(i * sample.rows() / count).head(start.size());
    probe_covariates.row(i) =
        covariates.Evaluate(ComputeGoldenRatioFraction(i) * covariates.duration());
  }
  probes.row(count) = start;
  evaluator.SetCovariates(probe_covariates);

  const Vector scales = evaluator.GetScales();
  const Vector drift_rates = EstimateDriftRates(evaluator, probes, scales);
  const Vector noise_rates = EstimateNoiseRates(evaluator, probes, scales);
  const Index typical_count = std::max<Index>(count, 1);
  double rate = std::max(drift_rates.head(typical_count).norm() / std::sqrt(typical_count),
                         2 * noise_rates.head(typical_count).mean());
  if (evaluator.HasStateDependentCorrelation()) {
    const double rotation_rate =
        EstimateNoiseRotationRates(evaluator, probes).head(typical_count).mean();
    rate =
        std::clamp(kAccuracyBound / kRotationBound * rotation_rate, rate, kMaxRotationCost * rate);
  }
  for (const Unit& unit : model.units) {
    rate = std::max(rate, unit.support.restoring_rate / 2);
    for (const JumpProcess& process : unit.jumps) rate = std::max(rate, process.ComputeRate());
  }
  for (Index k = 0; k < model.colored_noise.variance.size(); ++k) {
    rate = std::max(rate, ComputeColoredCrossingRate(model.colored_noise, k, scales[k]));
  }
  return std::min(
      {kAccuracyBound / rate, kStabilityBound / drift_rates.maxCoeff(), covariates.max_step()});
}

}  // namespace driftfield
