// Lookups in lists of terms, whose columns stand side by side.
#pragma once

#include <vector>

#include "core/basis/term.h"

namespace driftfield {

Index CountColumns(const std::vector<Term>& terms);

// The index of the first term with the same columns, or terms.size().
std::size_t FindTerm(const Term& term, const std::vector<Term>& terms);

// Where the columns of `subset` are among those of `terms`, which must hold all of them.
std::vector<Index> FindColumns(const std::vector<Term>& subset, const std::vector<Term>& terms);

// Appends those of `added` that `terms` lacks.
void AddMissingTerms(const std::vector<Term>& added, std::vector<Term>& terms);

// Appends the missing divisors of each polynomial term's monomial, which a shift of the origin
// introduces.
void AddDivisors(std::vector<Term>& terms);

}  // namespace driftfield
