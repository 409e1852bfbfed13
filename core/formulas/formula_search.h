// Finds a short formula, in the user's units, for a function that a regression has estimated.
// docs/equations.md describes the method.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "core/regression/given_equations.h"
#include "driftfield/description.h"

namespace driftfield {

struct FormulaTerm {
  Expression function;  // Of the inputs.
  double coefficient = 0;
  double standard_error = 0;
  std::vector<Parameter> parameters;
};

struct EstimatedFunction {
  const InputMap& input_map;
  const BinnedSamples& samples;
  const GivenEquations* equations = nullptr;  // See FunctionData.
  const std::vector<Term>& selected_terms;
  ScalarFunction estimate;
  // The sum over the samples of the weight times the squared standard error of `estimate`.
  double error_chi_square = 0;
  double min_z_score = 0;  // For a term to be significant.
  // Of the polynomials that are tried in place of other terms. Monomials up to the first degree
  // count as possibly present.
  std::vector<int> substitute_degrees = {3};
};

// Nothing if no few terms agree with the estimate. No terms: it is not significantly different from
// zero. The standard errors allow for the terms that were left out.
std::optional<std::vector<FormulaTerm>> FindFormula(const EstimatedFunction& function);

Expression SumFormulaTerms(const std::vector<FormulaTerm>& terms);

// `symbol` and `subject` make the left side of the LaTeX, as in V_x.
Formula FormatFormula(const Expression& function, const std::vector<std::string>& input_names,
                      std::string_view symbol, const std::string& subject);

}  // namespace driftfield
