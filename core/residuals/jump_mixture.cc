#include "core/residuals/jump_mixture.h"

#include <cmath>

#include "core/numerics/gaussian.h"

namespace driftfield {
namespace {

// Below this mean count of jumps in a step, three occur in under 1 step in 200,000.
constexpr double kMaxMeanCountForTwoJumps = 0.03;

std::vector<JumpMixtureTerm> ListMixtureTerms(std::size_t component_count, int max_count) {
  std::vector<JumpMixtureTerm> terms(1);
  for (std::size_t k = 0; k < component_count; ++k) {
    for (std::size_t i = 0; i < terms.size(); ++i) {
      auto counts = terms[i].counts;
      if (counts[0] + counts[1] + counts[2] == max_count) continue;
      ++counts[k];
      terms.push_back({counts});
    }
  }
  return terms;
}

}  // namespace

JumpPosterior::JumpPosterior(const std::vector<JumpComponent>& components, const JumpSteps& steps)
    : time_steps_(steps.time_steps) {
  for (const JumpComponent& component : components) rate_ += component.rate;
  max_count_ = rate_ * time_steps_.maxCoeff() < kMaxMeanCountForTwoJumps ? 2 : 3;
  terms_ = ListMixtureTerms(components.size(), max_count_);
  const Index step_count = time_steps_.size();
  Matrix exponents(step_count, std::ssize(terms_));
  min_squared_z_scores_.setConstant(step_count, HUGE_VAL);
  Index column = 0;
  for (JumpMixtureTerm& term : terms_) {
    double mean = 0;
    double sd = 0;
    term.probabilities.setOnes(step_count);
    for (std::size_t k = 0; k < components.size(); ++k) {
      for (int count = 1; count <= term.counts[k]; ++count) {
        mean += components[k].mean_size;
        sd = std::hypot(sd, components[k].size_sd);
        term.probabilities *= components[k].rate / count * time_steps_;
      }
    }
    term.precisions = (1 + (sd * steps.size_factors).square()).inverse();
    const auto deviations = steps.residuals - mean * steps.size_factors;
    term.slopes = deviations * term.precisions;
    exponents.col(column) = deviations * term.slopes;
    min_squared_z_scores_ = min_squared_z_scores_.min(exponents.col(column++).array());
  }
  exponents = ((exponents.colwise() - min_squared_z_scores_.matrix()) * -0.5).cwiseMax(-600);
  ExpInPlace(exponents);
  normalizers_.setConstant(step_count, 1e-300);
  column = 0;
  for (JumpMixtureTerm& term : terms_) {
    term.probabilities *= term.precisions.sqrt() * exponents.col(column++).array();
    normalizers_ += term.probabilities;
  }
  const Eigen::ArrayXd inverse_normalizers = normalizers_.inverse();
  for (JumpMixtureTerm& term : terms_) term.probabilities *= inverse_normalizers;
}

Eigen::ArrayXd JumpPosterior::SumPoissonSeries(int max_count) const {
  Eigen::ArrayXd sums = Eigen::ArrayXd::Ones(time_steps_.size());
  for (int count = max_count; count > 0; --count) sums = 1 + rate_ / count * time_steps_ * sums;
  return sums;
}

Eigen::ArrayXd JumpPosterior::ComputeLogDensities() const {
  return (normalizers_ / SumPoissonSeries(max_count_)).log() - min_squared_z_scores_ / 2;
}

Eigen::ArrayXd JumpPosterior::ComputeExposures() const {
  return time_steps_ * SumPoissonSeries(max_count_ - 1) / SumPoissonSeries(max_count_);
}

Eigen::ArrayXd JumpPosterior::ComputeLocationScores() const {
  Eigen::ArrayXd scores = Eigen::ArrayXd::Zero(time_steps_.size());
  for (const JumpMixtureTerm& term : terms_) scores += term.probabilities * term.slopes;
  return scores;
}

Eigen::ArrayXd JumpPosterior::ComputeScaleScores() const {
  Eigen::ArrayXd scores = Eigen::ArrayXd::Zero(time_steps_.size());
  for (const JumpMixtureTerm& term : terms_)
    scores += term.probabilities * (term.slopes.square() - term.precisions);
  return scores;
}

}  // namespace driftfield
