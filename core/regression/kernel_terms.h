// Nonparametric terms: Gaussian processes on a few features, in the Nystrom approximation.
#pragma once

#include <optional>
#include <vector>

#include "core/regression/regression_state.h"

namespace driftfield {

// Kernel terms on one subset of the features, at decreasing length scales.
class LengthScaleSequence {
 public:
  // With `warp`, the one feature is replaced by asinh((feature - median) / quartile deviation).
  LengthScaleSequence(const BinnedSamples& samples, std::vector<int> subset, bool warp);

  // Nothing once the next length would need too many centres.
  std::optional<Term> Next();

 private:
  Term prototype_;
  Matrix points_;
  Vector squared_distances_;  // From each point to the nearest centre.
  std::vector<Index> centres_;
  double length_scale_;
  bool exhausted_ = false;
};

// The Term::mixing under which independent coefficients give the kernel as the covariance.
std::optional<Matrix> ComputeKernelMixing(const Term& term);

// Whether the feature's range exceeds 30 weighted quartile deviations, as when the noise or the
// state varies over decades. No single length scale then suits the whole range.
bool NeedsWarp(const BinnedSamples& samples, int feature);

}  // namespace driftfield
