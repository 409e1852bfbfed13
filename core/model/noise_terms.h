// The parts of a unit's noise beyond a diagonal diffusion with a constant correlation.
#pragma once

#include <vector>

#include "core/basis/field.h"
#include "driftfield/description.h"

namespace driftfield {

// The compound Poisson process that adds to one output. Each site has its own realization.
struct JumpProcess {
  static constexpr Index kMaxComponentCount = 3;
  static constexpr Index kMaxGroupSize = 16;

  std::vector<JumpComponent> components;  // Empty for an output without jumps.
  double reference_diffusion = 0;         // As in Jumps.

  // The outputs of one `group`, in any units, share a Poisson process at their largest
  // `shared_rate`. Each event draws one u, uniform up to that rate, and moves the outputs whose
  // `shared_rate` exceeds u. The sizes have a Gaussian copula: an output's normal score is its
  // `size_loadings` times one standard normal for each output of the group, in coordinate order.
  int group = -1;  // -1 for independent jumps.
  double shared_rate = 0;
  Vector size_loadings;

  double ComputeRate() const {
    double rate = 0;
    for (const JumpComponent& component : components) rate += component.rate;
    return rate;
  }
};

// A bound on one output's coordinate, which sample paths do not cross.
struct Boundary {
  int output = 0;
  double position = 0;
  bool is_upper = false;
  bool is_absorbing = false;  // Otherwise it reflects.
};

// D = S exp(A) S for the m outputs of a unit with one site. It is positive definite for any
// symmetric A.
struct DiffusionMatrix {
  static constexpr Index kMaxSize = 6;

  Field log_scales;  // m outputs: log S_ii^2 of the diagonal matrix S.
  Field logarithm;   // m (m + 1) / 2 outputs: the lower triangle of A, row by row.
};

}  // namespace driftfield
