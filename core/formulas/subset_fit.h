// Least squares on a subset of the user's monomials, and on further columns that always stay.
#pragma once

#include <vector>

#include "core/formulas/function_data.h"
#include "core/formulas/omitted_terms.h"
#include "core/formulas/user_polynomials.h"

namespace driftfield {

// The user's monomials are nearly collinear far from the origin. So it solves on the standardised
// terms, and removes a monomial by conditioning on its coefficient being zero. The coefficients are
// those of the kept monomials, and then those of the further columns.
class SubsetFit {
 public:
  // Starts with all monomials of `terms` and their divisors. `further_columns` are whitened.
  SubsetFit(const FunctionData& data, const std::vector<Term>& terms,
            const Matrix& further_columns);

  // Backward elimination, until each monomial has that z-score.
  void RemoveInsignificant(double min_z_score);
  void KeepOnly(const std::vector<UserMonomial>& monomials);

  std::vector<UserMonomial> ListKeptMonomials() const;
  Vector ComputeCoefficients() const;
  Vector ComputeStandardErrors() const;
  double ComputeSignal() const;  // The chi-square that the fit explains.

  // B, where B B' projects a whitened function on the fit's span.
  Matrix ComputeBasis() const;
  Vector ComputeWhitenedValues() const;

  // Without their priors. `columns` are whitened.
  std::vector<OmittedColumn> DescribeOmitted(const Matrix& columns) const;

 private:
  void Remove(Index index);

  const FunctionData& data_;
  std::vector<UserMonomial> monomials_;
  std::vector<Index> kept_;  // Indices of the monomials, and then of the further columns.
  Matrix columns_;
  Matrix root_;       // columns_ root_' is orthonormal.
  Vector moments_;    // The target in that basis.
  Matrix projector_;  // On the span of the kept columns, in that basis.
  Matrix factor_;     // Coefficient i has the mean col(i) . moments_, and the error |col(i)|.
};

}  // namespace driftfield
