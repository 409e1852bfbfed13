// Functions of the drift's Jacobian J that do not depend on the coordinates' units.
#pragma once

#include "core/residuals/sde_iterate.h"

namespace driftfield {

// One row per state, and one column per coordinate i.
struct JacobianStatistics {
  Matrix squared_jacobian_diagonal;  // sum_j J_ij J_ji.
  Matrix squared_rate;               // sum_j |J_ij J_ji|.
  Matrix propagated_noise_ratio;     // (J D J')_ii / D_ii.
};

// `diffusion` is the diagonal of D at `states`. Both are n x d.
JacobianStatistics ComputeJacobianStatistics(const SdeIterate& iterate, MatrixView states,
                                             MatrixView diffusion);

}  // namespace driftfield
