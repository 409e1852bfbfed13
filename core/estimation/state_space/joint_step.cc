#include "core/estimation/state_space/joint_step.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

#include "core/basis/term_list.h"
#include "core/errors.h"
#include "core/estimation/marginalization.h"
#include "core/numerics/linear_algebra.h"
#include "core/numerics/products.h"

namespace driftfield {
namespace {

// Scores are differences of sums this large, and must keep a few decimals.
constexpr double kMaxDriftChiSquare = 1e10;
// The prior precision of a relative step. It only keeps the equations regular.
constexpr double kNoiseStepPrecision = 0.02;
constexpr double kCorrelationPriorPrecision = 4;
// A variance with less information than this is as good as zero, and stops falling.
constexpr double kNegligibleInformation = 0.1;

class JointProblem {
 public:
  JointProblem(const StateSpaceIterate& iterate, QuadraticModel quadratic,
               const StepOptions& options)
      : iterate_(iterate),
        options_(options),
        offsets_(iterate.ComputeOffsets()),
        noise_columns_(ListRange(offsets_.back(), quadratic.gradient.size())),
        quadratic_(std::move(quadratic)),
        current_(Vector::Zero(quadratic_.gradient.size())) {
    Vector scales = Vector::Ones(current_.size());
    double max_chi_square = kMaxDriftChiSquare;
    for (Index i = 0; i < iterate.coordinate_count(); ++i) {
      const Vector& coefficients = iterate.outputs[i].drift.coefficients;
      const Index count = coefficients.size();
      current_.segment(offsets_[i], count) = coefficients;
      max_chi_square =
          std::max(max_chi_square,
                   coefficients.dot(quadratic_.gram.block(offsets_[i], offsets_[i], count, count) *
                                    coefficients));
      scales.segment(offsets_[i], count) /= iterate.variance_inflation[i];
      models_.push_back(iterate.outputs[i].drift_models);
    }
    // Parameters that act on the same innovations need the same scale, or the step is no Newton
    // step.
    for (const Index column : noise_columns_)
      scales[column] /=
          iterate.variance_inflation[iterate.noise_parameters[column - offsets_.back()].coordinate];
    scales.head(offsets_.back()) *= kMaxDriftChiSquare / max_chi_square;
    quadratic_.gram =
        scales.cwiseSqrt().asDiagonal() * quadratic_.gram * scales.cwiseSqrt().asDiagonal();
    quadratic_.gradient.array() *= scales.array();
    system_ = {quadratic_.gram, quadratic_.gradient + quadratic_.gram * current_};
    for (const Index column : noise_columns_) {
      const NoiseParameter& parameter = iterate.noise_parameters[column - offsets_.back()];
      const bool is_correlation = parameter.kind == NoiseParameter::Kind::kCorrelation;
      system_.gram(column, column) +=
          is_correlation ? kCorrelationPriorPrecision : kNoiseStepPrecision;
      if (is_correlation)
        system_.moments[column] -= kCorrelationPriorPrecision * GetCorrelation(parameter);
    }
  }

  JointStep Solve() {
    constexpr int kMaxSelectionCount = 3;
    JointStep result;
    Vector solution = current_;
    const Index p = offsets_.back();
    // Noise parameters that press against their bounds stay there, and the others are nuisances
    // for the selection. It is repeated if it counted on a step that is out of bounds.
    BoundedSteps noise =
        SolveWithinBounds(Marginalize(system_, noise_columns_, ListDriftColumns()));
    for (int selection = 0; selection < kMaxSelectionCount; ++selection) {
      if (options_.fits_drift) {
        SelectTermsOfEachOutput(noise, result);
        solution = CombineOutputs(result.regressions);
      }
      const Vector moments =
          (system_.moments - system_.gram.leftCols(p) * solution.head(p))(noise_columns_);
      const BoundedSteps next =
          SolveWithinBounds({system_.gram(noise_columns_, noise_columns_), moments});
      solution(noise_columns_) = next.steps;
      const Vector excess = moments - system_.gram(noise_columns_, noise_columns_) * next.steps;
      const auto erased_count = std::erase_if(noise.free_indices, [&](Index k) {
        return std::pow(excess[k], 2) > system_.gram(p + k, p + k);
      });
      if (erased_count == 0 || !options_.fits_drift) break;
      noise.steps = next.steps;
    }
    result.noise_gram = Marginalize(system_, noise_columns_, ListDriftColumns()).gram;
    result.step = solution - current_;
    result.chi_square = result.step.dot(quadratic_.gram * result.step);
    result.predicted_gain = quadratic_.gradient.dot(result.step) - result.chi_square / 2;
    return result;
  }

 private:
  struct BoundedSteps {
    Vector steps;
    std::vector<Index> free_indices;  // Of the steps that are not at a bound.
  };

  double GetCorrelation(const NoiseParameter& parameter) const {
    return iterate_.noise_correlation(parameter.coordinate, parameter.other_coordinate);
  }

  // The trust region. A diffusion that falls slowly keeps the filter on the data while the drift
  // is still wrong.
  std::pair<double, double> GetStepBounds(Index index) const {
    const NoiseParameter& parameter = iterate_.noise_parameters[index];
    const Index column = noise_columns_[index];
    const double floor_factor = quadratic_.gram(column, column) < kNegligibleInformation ? 0 : 1;
    switch (parameter.kind) {
      using enum NoiseParameter::Kind;
      case kCorrelation:
        return {0.8 * (-0.9999 - GetCorrelation(parameter)),
                0.8 * (0.9999 - GetCorrelation(parameter))};
      case kColoredRate:
        // Noise that is correlated for under half a step is white to the data.
        return {-0.5, std::clamp(2 * iterate_.colored_noise.correlation_time[parameter.coordinate] /
                                         iterate_.median_step -
                                     1,
                                 0.0, 1.0)};
      case kDiffusion:
      case kColoredVariance:
        if (options_.fits_drift) return {-0.78 * floor_factor, 3.5};
        [[fallthrough]];
      default:
        return {-0.9 * floor_factor, 9};
    }
  }

  // Holds the step that violates its bound most at that bound, until none does.
  BoundedSteps SolveWithinBounds(const LinearSystem& system) const {
    Vector steps = Vector::Zero(system.moments.size());
    NuisanceColumns free{ListRange(0, steps.size()), std::vector<double>(steps.size())};
    while (!free.columns.empty()) {
      const Matrix root = FactorPosterior(system.gram, free);
      steps(free.columns).setZero();
      steps(free.columns) =
          root.transpose() * (root * Vector((system.moments - system.gram * steps)(free.columns)));
      const auto clamp = [&](Index k) {
        return std::clamp(steps[k], GetStepBounds(k).first, GetStepBounds(k).second);
      };
      const auto worst = std::ranges::max_element(
          free.columns, {}, [&](Index k) { return std::abs(steps[k] - clamp(k)); });
      if (steps[*worst] == clamp(*worst)) break;
      steps[*worst] = clamp(*worst);
      free.columns.erase(worst);
      free.precisions.pop_back();
    }
    return {steps, free.columns};
  }

  // Those of the best model of each output but `excluded`.
  NuisanceColumns ListDriftColumns(Index excluded = -1) const {
    NuisanceColumns nuisance;
    for (Index i = 0; i < iterate_.coordinate_count() && options_.fits_drift; ++i) {
      if (i == excluded || models_[i].models.empty()) continue;
      for (const auto& [term, variance] : models_[i].models.front()) {
        for (const Index column :
             FindColumns({models_[i].terms[term]}, iterate_.outputs[i].drift.terms)) {
          nuisance.columns.push_back(offsets_[i] + column);
          nuisance.precisions.push_back(1 / variance);
        }
      }
    }
    return nuisance;
  }

  // The drift so far at the sampled states, weighted by 1 / D.
  BinnedSamples SampleDrift(Index i, double total_weight) const {
    const OutputIterate& output = iterate_.outputs[i];
    BinnedSamples samples{iterate_.ComputeFeatures(iterate_.states)};
    const Eigen::ArrayXd log_diffusion = output.log_diffusion.Evaluate(samples.features);
    samples.weights = (log_diffusion.minCoeff() - log_diffusion).max(-30).exp();
    samples.weights *= total_weight / samples.weights.sum();
    samples.targets = RemoveZeroTerms(output.drift).Evaluate(samples.features);
    return samples;
  }

  void SelectTermsOfEachOutput(BoundedSteps noise, JointStep& result) {
    auto& [steps, free] = noise;
    result = {};
    free_noise_columns_.clear();
    steps(free).setZero();
    bounded_system_ = {system_.gram,
                       system_.moments - system_.gram.rightCols(steps.size()) * steps};
    for (const Index k : free) free_noise_columns_.push_back(noise_columns_[k]);

    const Prior prior = iterate_.MakeDriftPrior();
    for (Index i = 0; i < iterate_.coordinate_count(); ++i) {
      LinearSystem marginal = Marginalize(bounded_system_, ListRange(offsets_[i], offsets_[i + 1]),
                                          WithFreeNoise(ListDriftColumns(i)));
      OutputRegression& regression = result.regressions.emplace_back(OutputRegression{
          SampleDrift(i, std::max(marginal.gram(0, 0),
                                  1e-9 * system_.gram(offsets_[i], offsets_[i]) + 1e-280)),
          {iterate_.outputs[i].drift.terms, std::move(marginal.gram),
           std::move(marginal.moments)}});
      regression.result = SelectAmongGivenTerms(regression.samples, prior, regression.equations,
                                                models_[i], options_.is_final);
      models_[i] = regression.result.candidates;
      const Vector mean = ExpressInTerms(regression.result.mean, regression.equations.terms);
      result.occam_penalty +=
          mean.dot(regression.equations.moments - regression.equations.gram * mean / 2) -
          regression.result.score;
    }
  }

  NuisanceColumns WithFreeNoise(NuisanceColumns nuisance) const {
    nuisance.columns.insert(nuisance.columns.end(), free_noise_columns_.begin(),
                            free_noise_columns_.end());
    nuisance.precisions.resize(nuisance.columns.size());
    return nuisance;
  }

  // Each output's mean is right given the others' best models. Where the outputs are so tightly
  // coupled that the means do not fit together, as without process noise, the joint mode replaces
  // them.
  Vector CombineOutputs(const std::vector<OutputRegression>& regressions) const {
    constexpr double kMaxLossPerOutput = 4;  // In nats.
    const Index p = offsets_.back();
    Vector means = Vector::Zero(current_.size());
    for (Index i = 0; i < iterate_.coordinate_count(); ++i) {
      const OutputRegression& regression = regressions[i];
      means.segment(offsets_[i], offsets_[i + 1] - offsets_[i]) =
          ExpressInTerms(regression.result.mean, regression.equations.terms);
    }
    if (iterate_.coordinate_count() == 1) return means;
    const LinearSystem drift = Marginalize(bounded_system_, ListRange(0, p), WithFreeNoise({}));
    const NuisanceColumns active = ListDriftColumns();
    const Matrix root = FactorPosterior(drift.gram, active);
    Vector mode = Vector::Zero(current_.size());
    mode(active.columns) = root.transpose() * (root * Vector(drift.moments(active.columns)));
    const Vector difference = (mode - means).head(p);
    const double loss = difference.dot(drift.moments - drift.gram * (mode + means).head(p) / 2);
    return loss > kMaxLossPerOutput * static_cast<double>(iterate_.coordinate_count()) ? mode
                                                                                       : means;
  }

  const StateSpaceIterate& iterate_;
  const StepOptions& options_;
  std::vector<Index> offsets_;
  std::vector<Index> noise_columns_;
  QuadraticModel quadratic_;
  Vector current_;  // The drift's coefficients, and zeros for the noise parameters.
  std::vector<CandidateModels> models_;
  LinearSystem system_;
  LinearSystem bounded_system_;
  std::vector<Index> free_noise_columns_;
};

}  // namespace

JointStep ComputeJointStep(const StateSpaceIterate& iterate, QuadraticModel quadratic,
                           const StepOptions& options) {
  return JointProblem(iterate, std::move(quadratic), options).Solve();
}

}  // namespace driftfield
