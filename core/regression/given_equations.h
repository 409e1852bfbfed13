// A regression whose columns are not the terms' values at samples, but a linear image of them that
// only the caller can compute, as a Kalman filter's sensitivities are.
#pragma once

#include <vector>

#include "core/basis/term_list.h"
#include "core/regression/sparse_regression.h"

namespace driftfield {

// The normal equations on the columns of `terms`, the constant first, under unit noise.
struct GivenEquations {
  std::vector<Term> terms;
  Matrix gram;
  Vector moments;

  // The equations of some of the terms.
  GivenEquations Restrict(const std::vector<Term>& subset) const {
    const std::vector<Index> columns = FindColumns(subset, terms);
    return {subset, gram(columns, columns), moments(columns)};
  }
};

// Selects among the given terms alone. `samples` hold the function so far, without noise, and set
// the scales of the prior. Without `computes_errors` the result is the best model alone.
RegressionResult SelectAmongGivenTerms(const BinnedSamples& samples, const Prior& prior,
                                       const GivenEquations& equations,
                                       const CandidateModels& start, bool computes_errors);

}  // namespace driftfield
