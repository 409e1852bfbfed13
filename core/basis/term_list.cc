#include "core/basis/term_list.h"

#include <algorithm>

namespace driftfield {
namespace {

bool AreEqualMatrices(MatrixView a, MatrixView b) {
  return a.rows() == b.rows() && a.cols() == b.cols() && a == b;
}

}  // namespace

Index CountColumns(const std::vector<Term>& terms) {
  Index count = 0;
  for (const Term& term : terms) count += term.column_count();
  return count;
}

std::size_t FindTerm(const Term& term, const std::vector<Term>& terms) {
  return std::ranges::find_if(terms,
                              [&](const Term& other) {
                                return term.kind == other.kind && term.monomial == other.monomial &&
                                       term.subset == other.subset &&
                                       term.ridge_function == other.ridge_function &&
                                       term.eps == other.eps &&
                                       term.expression == other.expression &&
                                       AreEqualMatrices(term.parameters, other.parameters) &&
                                       AreEqualMatrices(term.centres, other.centres) &&
                                       term.column_count() == other.column_count();
                              }) -
         terms.begin();
}

std::vector<Index> FindColumns(const std::vector<Term>& subset, const std::vector<Term>& terms) {
  std::vector<Index> offsets = {0};
  for (const Term& term : terms) offsets.push_back(offsets.back() + term.column_count());
  std::vector<Index> columns;
  for (const Term& term : subset) {
    const std::size_t index = FindTerm(term, terms);
    for (Index column = offsets[index]; column < offsets.at(index + 1); ++column)
      columns.push_back(column);
  }
  return columns;
}

void AddMissingTerms(const std::vector<Term>& added, std::vector<Term>& terms) {
  for (const Term& term : added) {
    if (FindTerm(term, terms) == terms.size()) terms.push_back(term);
  }
}

void AddDivisors(std::vector<Term>& terms) {
  for (std::size_t i = 0; i < terms.size(); ++i) {
    for (int k = 0; IsPolynomial(terms[i]) && k < GetDegree(terms[i].monomial); ++k) {
      Term divisor = terms[i];
      std::shift_left(divisor.monomial.begin() + k, divisor.monomial.end(), 1);
      divisor.monomial.back() = kNoFeature;
      AddMissingTerms({divisor}, terms);
    }
  }
}

}  // namespace driftfield
