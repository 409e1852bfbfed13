// The distribution of one step's residual under a jump-diffusion: a Poisson mixture of normals.
#pragma once

#include <array>
#include <vector>

#include "core/model/noise_terms.h"

namespace driftfield {

// Steps of one coordinate. A step's residual is z = N(0, 1) + size_factor x (its jumps' sum).
struct JumpSteps {
  Eigen::ArrayXd residuals;
  Eigen::ArrayXd time_steps;
  Eigen::ArrayXd size_factors;
};

// Given its jump counts, z is N(M, S). Arrays have one entry for each step.
struct JumpMixtureTerm {
  std::array<int, JumpProcess::kMaxComponentCount> counts{};  // Of each component.
  Eigen::ArrayXd probabilities;                               // Of those counts, given z.
  Eigen::ArrayXd slopes;                                      // (z - M) / S.
  Eigen::ArrayXd precisions;                                  // 1 / S.
};

// The posterior of each step's jump counts, whose sum is truncated at 2 or 3.
class JumpPosterior {
 public:
  JumpPosterior(const std::vector<JumpComponent>& components, const JumpSteps& steps);

  // The first is that of no jump.
  const std::vector<JumpMixtureTerm>& terms() const { return terms_; }

  // The smallest (z - M)^2 / S of any term.
  const Eigen::ArrayXd& min_squared_z_scores() const { return min_squared_z_scores_; }

  // log p(z) + log(2 pi) / 2.
  Eigen::ArrayXd ComputeLogDensities() const;

  // The expected count of a component over its rate: the time step, but for the truncation.
  Eigen::ArrayXd ComputeExposures() const;

  // -d log p / dz, which is the posterior mean of the diffusion's part of z. It is z without jumps.
  Eigen::ArrayXd ComputeLocationScores() const;

  // 2 d log p / d log(the diffusion's variance). It is z^2 - 1 without jumps.
  Eigen::ArrayXd ComputeScaleScores() const;

 private:
  // The sum of (rate x time step)^n / n! from n = 0 to `max_count`.
  Eigen::ArrayXd SumPoissonSeries(int max_count) const;

  Eigen::ArrayXd time_steps_;
  double rate_ = 0;
  int max_count_ = 0;
  std::vector<JumpMixtureTerm> terms_;
  Eigen::ArrayXd min_squared_z_scores_;
  Eigen::ArrayXd normalizers_;
};

}  // namespace driftfield
