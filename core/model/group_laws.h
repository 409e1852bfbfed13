// What SelectGroup adds to the shared law of a model with groups.
#pragma once

#include <vector>

#include "core/model/unit.h"

namespace driftfield {

// One coordinate's departures. Each matrix has one row for each of GroupAnalysis::groups.
struct CoordinateDepartures {
  int unit = 0;
  int output = 0;
  std::vector<Term> terms;  // Polynomials with p columns.
  Rows coefficients;        // groups x p.
  // groups x p^2. The output's Uncertainty ends with `terms`, and its factor with a p x p block for
  // the error that the variation of tracks and groups adds. These replace that block.
  Rows error_factors;
  Vector log_diffusions;
  Vector log_diffusion_error_factors;  // Likewise, for the 1 x 1 block of log D.
  // groups x p: the standard errors of the group's own coefficients, in the user's units.
  Rows equation_errors;
  double conditional_diffusion_error = 0;  // The relative error of the mean D, without that block.
};

// Multiplies one output's diffusion by exp(shift), everywhere.
void AddToLogDiffusion(double shift, Index output, Unit& unit);

struct ModelData;

// Throws FieldError.
void ValidateGroups(const ModelData& model);

}  // namespace driftfield
