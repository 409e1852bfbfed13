// The stages in which one hypothesis is fitted.
#pragma once

#include <cmath>

#include "core/estimation/state_space/filter_iteration.h"

namespace driftfield {

// Polynomial drift and log diffusion, from scratch: enough to compare hypotheses. Ends early if it
// falls hopelessly short of `rival_evidence`.
FilterFit FitPolynomialModel(const FilterProblem& problem, const Hypothesis& hypothesis,
                             double rival_evidence = -HUGE_VAL);

// Goes on with terms of every kind.
FilterFit SearchAllTerms(const FilterProblem& problem, FilterFit fit);

// Converges on the problem's rows, which may be any number, with the candidate terms fixed. The
// last step then has standard errors, and the iterate's `earlier_rows` include these rows.
FilterFit FinishFit(const FilterProblem& problem, FilterFit fit);

}  // namespace driftfield
