// Polynomial terms in the user's units. A Term stands for the same monomial and harmonic of the
// inputs themselves, without their origins and scales.
#pragma once

#include <vector>

#include "core/basis/term.h"

namespace driftfield {

int FindInputOfFeature(const InputMap& input_map, int feature);

// One column of a polynomial term.
struct UserMonomial {
  Term term;
  Expression expression;  // Its variables are the inputs.
};

// One for each column of `terms`.
std::vector<UserMonomial> ListUserMonomials(const std::vector<Term>& terms,
                                            const InputMap& input_map);

// The terms with all their divisors, which a shift of the origin introduces, by increasing degree.
std::vector<Term> SortWithDivisors(std::vector<Term> terms);

// Row i gives the coefficient of user monomial i from the coefficients of the terms' columns.
// `terms` must include their divisors.
Matrix BuildUserUnitsTransform(const std::vector<Term>& terms, const InputMap& input_map);

// The log prior odds against a term that the selection left out, beside those that it kept. A lower
// power of a kept term is as likely as not.
double ComputeOmissionLogOdds(const Term& term, std::vector<Term> kept_terms);

}  // namespace driftfield
