// What a fitted form leaves in the innovations: the scores of other terms, and the form's tests.
#pragma once

#include "core/estimation/parametric/form_likelihood.h"
#include "driftfield/description.h"

namespace driftfield {

// A candidate of which the other columns leave a smaller part of its sum of squares is spanned.
constexpr double kMinUnspannedFraction = 1e-7;

// The scores of candidate terms of the given drifts, with the filter's gains held fixed.
struct DriftScores {
  // The parameters, and then the candidates' columns. All else is maximized out, and the
  // innovations' kurtosis and the truncation error are allowed for.
  QuadraticModel quadratic;
  Vector signals;  // The chi-square of each coordinate's drift.
  double truncation_inflation = 1;
};

// `terms` has the candidates of each coordinate.
DriftScores ComputeDriftScores(const FilterProblem& problem, const FormIterate& iterate,
                               std::vector<std::vector<Term>> terms);

struct FormTest {
  EquationTest test;  // Without `free_log_likelihood`.
  // The factor by which the filter's own truncation error adds to the variances. It is 1 unless the
  // data have almost no noise.
  double truncation_inflation = 1;
};

// `free` is the iterate of the free fit.
FormTest TestForm(const FilterProblem& problem, const FormIterate& iterate,
                  const StateSpaceIterate& free);

}  // namespace driftfield
