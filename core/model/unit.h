// A drift and diffusion, and the coordinates to which they apply.
#pragma once

#include <algorithm>
#include <optional>
#include <vector>

#include "core/basis/field.h"
#include "core/basis/input_map.h"
#include "core/basis/term.h"
#include "core/model/noise_terms.h"
#include "core/model/support.h"

namespace driftfield {

// The columns of a point that a unit reads, covariates last, and the coordinates whose drift it
// gives.
struct Site {
  std::vector<int> inputs;
  std::vector<int> outputs;
};

// A small system is one unit with one site and d outputs. A ring is one unit with d sites and one
// output. A system whose inputs were discovered is d units with one site and one output each.
// All values are in the user's units.
struct Unit {
  std::vector<Site> sites;
  InputMap input_map;
  Field drift;
  Field log_diffusion;                   // log D_ii of each output.
  std::vector<Uncertainty> uncertainty;  // One for each output, or none.
  Support support;
  std::vector<JumpProcess> jumps;  // One for each output, or none.
  std::vector<Boundary> boundaries;
  // If present, it replaces `log_diffusion` and the constant noise correlation near the data.
  std::optional<DiffusionMatrix> diffusion_matrix;
  // Of log D_ii, for each output. Empty without `uncertainty`, and in a model of release 0.1.0.
  std::vector<Uncertainty> diffusion_uncertainty;

  bool HasJumps(std::size_t output) const {
    return !jumps.empty() && !jumps[output].components.empty();
  }
};

inline bool HasJumps(const std::vector<Unit>& units) {
  return std::ranges::any_of(units, [](const Unit& unit) { return !unit.jumps.empty(); });
}

}  // namespace driftfield
