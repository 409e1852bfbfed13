#include "core/estimation/jumps/jump_likelihood.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

#include "core/numerics/linear_algebra.h"
#include "core/numerics/products.h"
#include "core/residuals/thresholds.h"

namespace driftfield {
namespace {

// The parameters are the residuals' location and log variance, and then those of JumpState.
constexpr Index kNuisanceCount = 2;
constexpr Index kComponentSize = 3;
constexpr int kMaxJumpIterations = 100;
constexpr double kMinJumpLikelihoodGain = 0.003;  // Nats in one iteration.
constexpr double kMinLogVarianceRatio = -9;       // The histogram resolves no less.

std::vector<JumpComponent> DecodeComponents(const Vector& parameters, double size_scale) {
  std::vector<JumpComponent> components;
  for (Index i = 0; i < parameters.size(); i += kComponentSize) {
    components.push_back({std::exp(parameters[i]), size_scale * parameters[i + 1],
                          size_scale * std::exp(parameters[i + 2])});
  }
  return components;
}

Vector GetJumpParameters(const Vector& parameters) {
  return parameters.tail(parameters.size() - kNuisanceCount);
}

// (rate, mean size, size sd) of the components' sum.
Eigen::Vector3d ComputeJumpMoments(const std::vector<JumpComponent>& components) {
  double rate = 0;
  double mean = 0;
  double variance = 0;
  for (const JumpComponent& component : components) rate += component.rate;
  for (const JumpComponent& component : components)
    mean += component.rate / rate * component.mean_size;
  for (const JumpComponent& component : components) {
    variance += component.rate / rate *
                (std::pow(component.mean_size - mean, 2) + std::pow(component.size_sd, 2));
  }
  return {rate, mean, std::sqrt(variance)};
}

Matrix InvertInformation(Matrix information) {
  information.diagonal() = information.diagonal().array() * (1 + 1e-9) + 1e-100;
  const std::optional<Matrix> root = ComputeInverseCholesky(information);
  return root ? ComputeGram(*root) : Matrix(information.diagonal().cwiseInverse().asDiagonal());
}

struct JumpIterate {
  Vector parameters;
  double log_likelihood = 0;  // Less the constraints' penalties.
  double objective = 0;       // Less the prior's penalty too.
  Vector gradient;
  Matrix information;  // The sum of the scores' outer products, and the prior's precision.
  Matrix constraint_curvature;
};

struct GaussianPrior {
  Vector mean;
  Matrix precision;
};

class JumpLikelihood {
 public:
  // A size is `size_scale` times its parameter. By default it is the RMS noise of a step.
  JumpLikelihood(const JumpHistogram& histogram, double reference_diffusion,
                 std::optional<double> size_scale = {})
      : histogram_(histogram), steps_(histogram.steps), reference_diffusion_(reference_diffusion) {
    if (reference_diffusion > 0)
      steps_.size_factors *= histogram.root_diffusions / std::sqrt(reference_diffusion);
    size_scale_ = size_scale.value_or(std::exp(-histogram.ComputeMean(steps_.size_factors.log())));
    steps_.size_factors *= size_scale_;
  }

  // Levenberg-Marquardt steps on the outer-product information (Berndt, Hall, Hall and Hausman).
  JumpIterate Maximize(const Vector& start, const GaussianPrior& prior) const {
    JumpIterate best = Evaluate(start, prior);
    double damping = 1e-3;
    for (int iteration = 0; iteration < kMaxJumpIterations && damping < 1e6; ++iteration) {
      Matrix curvature = best.information + best.constraint_curvature;
      curvature.diagonal() *= 1 + damping;
      const Vector step = InvertInformation(curvature) * best.gradient;
      if (damping < 1 && step.dot(best.gradient) < 2 * kMinJumpLikelihoodGain) break;
      JumpIterate next = Evaluate(best.parameters + step, prior);
      const bool is_accepted = next.objective > best.objective;
      damping = is_accepted ? damping / 4 : std::max(8 * damping, 0.01);
      if (is_accepted) best = std::move(next);
    }
    return best;
  }

  // With a prior so wide that it only keeps an unidentified parameter finite.
  JumpIterate Maximize(const Vector& start) const {
    Vector precisions = Vector::Constant(start.size(), 0.04);
    for (Index i = kNuisanceCount; i < start.size(); i += kComponentSize) {
      precisions[i + 1] /= std::pow(start[i + 1], 2) + std::exp(2 * start[i + 2]);
      precisions[i + 2] = 0.25;
    }
    return Maximize(start, {start, precisions.asDiagonal()});
  }

  // One component from the residuals beyond 3 robust standard deviations.
  Vector MakeInitialParameters() const {
    const Eigen::ArrayXd& z = steps_.residuals;
    const Eigen::ArrayXd& counts = histogram_.counts;
    const double median = ComputeWeightedMedian(z);
    const double sd = std::max(ComputeWeightedMedian((z - median).abs()) / 0.6745,
                               std::exp(kMinLogVarianceRatio / 2));
    const Eigen::ArrayXd tail_counts = ((z - median).abs() > 3 * sd).select(counts, 1e-9 * counts);
    const Eigen::ArrayXd sizes = (z - median) / steps_.size_factors;
    const double tail_count = tail_counts.sum();
    const double mean = (tail_counts * sizes).sum() / tail_count;
    const double variance = (tail_counts * (sizes - mean).square()).sum() / tail_count;
    return Vector{{median, 2 * std::log(sd),
                   std::log(tail_count / (counts * steps_.time_steps).sum()), mean,
                   std::log(variance + sd * sd) / 2}};
  }

  // That of a normal distribution, on the scale of JumpIterate::log_likelihood.
  double ComputeNullLogLikelihood() const {
    const double mean = histogram_.ComputeMean(steps_.residuals);
    const double variance = histogram_.ComputeMean((steps_.residuals - mean).square());
    return -histogram_.counts.sum() * (1 + std::log(variance)) / 2;
  }

  JumpFit MakeFit(const JumpIterate& iterate) const {
    const Vector parameters = GetJumpParameters(iterate.parameters);
    const Matrix covariance = InvertInformation(iterate.information);
    const JumpPosterior posterior(DecodeComponents(parameters, 1), Standardize(iterate.parameters));
    // A shift of z by 1 is a shift of the drift by a step's noise over its time step.
    const double drift_precision =
        histogram_.ComputeMean((histogram_.steps.size_factors * steps_.time_steps).square());
    return {{DecodeComponents(parameters, size_scale_), reference_diffusion_},
            {.parameters = parameters,
             .information = InvertInformation(
                 covariance.bottomRightCorner(parameters.size(), parameters.size())),
             .size_scale = size_scale_,
             .location_information = std::clamp(
                 histogram_.ComputeMean(posterior.ComputeLocationScores().square()), 0.2, 1 - 1e-9),
             .scale_information = std::clamp(
                 histogram_.ComputeMean(posterior.ComputeScaleScores().square()) / 2, 0.2, 1.0),
             .drift_offset_variance =
                 std::max(covariance(0, 0) - 1 / iterate.information(0, 0), 0.0) / drift_precision},
            std::exp(iterate.parameters[1])};
  }

 private:
  double ComputeWeightedMedian(const Eigen::ArrayXd& values) const {
    std::vector<Index> order(values.size());
    std::iota(order.begin(), order.end(), 0);
    std::sort(order.begin(), order.end(), [&](Index a, Index b) { return values[a] < values[b]; });
    double remaining_count = histogram_.counts.sum() / 2;
    for (const Index i : order) {
      remaining_count -= histogram_.counts[i];
      if (remaining_count <= 0) return values[i];
    }
    return values[order.back()];
  }

  JumpSteps Standardize(const Vector& parameters) const {
    const double factor = std::exp(-parameters[1] / 2);
    return {(steps_.residuals - parameters[0]) * factor, steps_.time_steps,
            steps_.size_factors * factor};
  }

  // One row for each bin, and one column for each parameter.
  static Matrix ComputeScores(const std::vector<JumpComponent>& components, const JumpSteps& steps,
                              const JumpPosterior& posterior, double log_variance) {
    Matrix scores = Matrix::Zero(steps.residuals.size(),
                                 kNuisanceCount + kComponentSize * std::ssize(components));
    scores.col(0) = posterior.ComputeLocationScores() * std::exp(-log_variance / 2);
    scores.col(1) = posterior.ComputeScaleScores() / 2;
    const Eigen::ArrayXd exposures = posterior.ComputeExposures();
    for (Index k = 0; k < std::ssize(components); ++k) {
      auto own = scores.middleCols(kNuisanceCount + kComponentSize * k, kComponentSize).array();
      for (const JumpMixtureTerm& term : posterior.terms()) {
        if (term.counts[k] == 0) continue;
        const auto counts = term.counts[k] * term.probabilities;
        own.col(0) += counts;
        own.col(1) += counts * term.slopes;
        own.col(2) += counts * (term.slopes.square() - term.precisions);
      }
      own.col(0) -= components[k].rate * exposures;
      own.col(1) *= steps.size_factors;
      own.col(2) *= (components[k].size_sd * steps.size_factors).square();
    }
    return scores;
  }

  // Frequent small jumps are indistinguishable from diffusion, so quadratic penalties bound the
  // rate from above and each component's RMS size from below.
  void AddConstraints(const std::vector<JumpComponent>& components, JumpIterate& iterate) const {
    const Index size = iterate.parameters.size();
    const double stiffness = 0.1 * histogram_.counts.sum();
    iterate.constraint_curvature.setZero(size, size);
    const auto add_penalty = [&](double violation, const Vector& gradient) {
      if (violation <= 0) return;
      iterate.log_likelihood -= stiffness * violation * violation / 2;
      iterate.gradient -= stiffness * violation * gradient;
      iterate.constraint_curvature += stiffness * gradient * gradient.transpose();
    };
    const double rate = ComputeJumpMoments(components)[0];
    Vector rate_gradient = Vector::Zero(size);
    Index i = kNuisanceCount;
    for (const JumpComponent& component : components) {
      rate_gradient[i] = component.rate / rate;
      const double square = std::pow(component.mean_size, 2) + std::pow(component.size_sd, 2);
      Vector gradient = Vector::Zero(size);
      gradient[1] = 0.5;
      gradient[i + 1] = -component.mean_size / square;
      gradient[i + 2] = -std::pow(component.size_sd, 2) / square;
      add_penalty(std::log(kThresholds.jump_min_relative_size) +
                      (iterate.parameters[1] - std::log(square)) / 2,
                  gradient);
      i += kComponentSize;
    }
    add_penalty(std::log(rate * histogram_.ComputeMean(steps_.time_steps) /
                         kThresholds.jump_max_rate_times_step),
                rate_gradient);
    add_penalty(kMinLogVarianceRatio - iterate.parameters[1], -Vector::Unit(size, 1));
  }

  JumpIterate Evaluate(const Vector& parameters, const GaussianPrior& prior) const {
    const std::vector<JumpComponent> components =
        DecodeComponents(GetJumpParameters(parameters), 1);
    const JumpSteps steps = Standardize(parameters);
    const JumpPosterior posterior(components, steps);
    const Matrix scores = ComputeScores(components, steps, posterior, parameters[1]);
    const Vector counts = histogram_.counts;
    const Vector prior_gradient = prior.precision * (prior.mean - parameters);
    JumpIterate iterate{
        .parameters = parameters,
        .log_likelihood =
            counts.dot(posterior.ComputeLogDensities().matrix()) - counts.sum() * parameters[1] / 2,
        .gradient = scores.transpose() * counts + prior_gradient,
        .information =
            ComputeGram(Matrix(counts.cwiseSqrt().asDiagonal() * scores)) + prior.precision};
    AddConstraints(components, iterate);
    iterate.objective = iterate.log_likelihood - prior_gradient.dot(prior.mean - parameters) / 2;
    return iterate;
  }

  const JumpHistogram& histogram_;
  JumpSteps steps_;
  double reference_diffusion_;
  double size_scale_;
};

// Starts with one more component: each component split by location, or by scale.
std::vector<Vector> ListSplits(const Vector& parameters) {
  std::vector<Vector> splits;
  for (Index i = kNuisanceCount; i < parameters.size(); i += kComponentSize) {
    const double offset = 0.8 * std::exp(parameters[i + 2]);
    for (const auto& [first, second] :
         {std::pair(Eigen::Vector3d(-0.7, -offset, -0.5), Eigen::Vector3d(-0.7, offset, -0.5)),
          std::pair(Eigen::Vector3d(0, 0, -0.4), Eigen::Vector3d(-2.3, 0, 0.7))}) {
      Vector& split = splits.emplace_back(parameters.size() + kComponentSize);
      split << parameters, parameters.segment(i, kComponentSize) + second;
      split.segment(i, kComponentSize) += first;
    }
  }
  return splits;
}

// Adds components while the Bayesian information criterion falls, with the jumps as its sample.
// Returns the fit, and its log-likelihood over that without jumps, less the criterion's penalty.
std::pair<JumpFit, double> SelectComponents(const JumpHistogram& histogram,
                                            double reference_diffusion) {
  const JumpLikelihood likelihood(histogram, reference_diffusion);
  JumpIterate best = likelihood.Maximize(likelihood.MakeInitialParameters());
  const double jump_count = std::exp(best.parameters[kNuisanceCount]) *
                            (histogram.counts * histogram.steps.time_steps).sum();
  const double penalty = 2 + kComponentSize * std::log(jump_count + 1) / 2;
  int component_count = 1;
  for (; component_count < JumpProcess::kMaxComponentCount; ++component_count) {
    const double required_likelihood = best.log_likelihood + penalty;
    for (const Vector& start : ListSplits(best.parameters)) {
      JumpIterate candidate = likelihood.Maximize(start);
      if (candidate.log_likelihood > std::max(required_likelihood, best.log_likelihood))
        best = std::move(candidate);
    }
    if (!(best.log_likelihood > required_likelihood)) break;
  }
  return {likelihood.MakeFit(best),
          best.log_likelihood - likelihood.ComputeNullLogLikelihood() - component_count * penalty};
}

}  // namespace

std::optional<JumpFit> FitJumps(const JumpHistogram& histogram,
                                bool has_state_dependent_diffusion) {
  if (histogram.counts.sum() < kThresholds.moments_min_step_count) return {};
  auto [fit, evidence] = SelectComponents(histogram, /*reference_diffusion=*/0);
  if (has_state_dependent_diffusion) {
    auto [scaled_fit, scaled_evidence] =
        SelectComponents(histogram, histogram.ComputeMean(histogram.root_diffusions.square()));
    if (scaled_evidence > evidence) {
      fit = std::move(scaled_fit);
      evidence = scaled_evidence;
    }
  }
  if (!(evidence > 0) || !fit.state.information.allFinite()) return {};
  return fit;
}

JumpFit ExtendJumps(const JumpHistogram& histogram, JumpProcess process, const JumpState& state) {
  JumpFit fit{std::move(process), state};
  if (histogram.counts.size() == 0) return fit;
  // The drift and the diffusion of all rows determine the residuals' location and variance.
  constexpr double kFixedPrecision = 1e12;
  const Index size = state.parameters.size();
  GaussianPrior prior{
      Vector::Zero(kNuisanceCount + size),
      kFixedPrecision * Matrix::Identity(kNuisanceCount + size, kNuisanceCount + size)};
  prior.mean.tail(size) = state.parameters;
  prior.precision.bottomRightCorner(size, size) = state.information;
  const JumpIterate iterate =
      JumpLikelihood(histogram, fit.process.reference_diffusion, state.size_scale)
          .Maximize(prior.mean, prior);
  if (!iterate.information.allFinite()) return fit;
  fit.state.parameters = GetJumpParameters(iterate.parameters);
  fit.state.information = iterate.information.bottomRightCorner(size, size);
  fit.state.drift_offset_variance *= state.information(0, 0) / fit.state.information(0, 0);
  const double shared_fraction = fit.process.shared_rate / fit.process.ComputeRate();
  fit.process.components = DecodeComponents(fit.state.parameters, state.size_scale);
  fit.process.shared_rate = shared_fraction * fit.process.ComputeRate();
  return fit;
}

Jumps SummarizeJumps(const JumpProcess& process, const JumpState& state) {
  constexpr double kShift = 1e-5;
  const auto compute_moments = [&](const Vector& parameters) {
    return ComputeJumpMoments(DecodeComponents(parameters, 1));
  };
  const Eigen::Vector3d moments = compute_moments(state.parameters);
  const Index size = state.parameters.size();
  Matrix jacobian(3, size);
  for (Index i = 0; i < size; ++i) {
    jacobian.col(i) =
        (compute_moments(state.parameters + kShift * Vector::Unit(size, i)) - moments) / kShift;
  }
  const Vector errors = (jacobian * InvertInformation(state.information))
                            .cwiseProduct(jacobian)
                            .rowwise()
                            .sum()
                            .cwiseMax(0)
                            .cwiseSqrt();
  const double scale = state.size_scale;
  return {moments[0],         errors[0],         scale * moments[1], scale * errors[1],
          scale * moments[2], scale * errors[2], process.components, process.reference_diffusion,
          process.shared_rate};
}

}  // namespace driftfield
