// Normal equations of several groups of coefficients, some of which are integrated out.
#pragma once

#include <vector>

#include "driftfield/types.h"

namespace driftfield {

// gram x = moments.
struct LinearSystem {
  Matrix gram;
  Vector moments;
};

// Columns whose coefficients have independent Gaussian priors about zero.
struct NuisanceColumns {
  std::vector<Index> columns;
  std::vector<double> precisions;
};

std::vector<Index> ListRange(Index begin, Index end);

// R with R' R = (gram + prior precision)^-1 on the columns. Throws if there is none.
Matrix FactorPosterior(const Matrix& gram, const NuisanceColumns& nuisance);

// The Schur complement: the system for `kept`, with the nuisance columns integrated out.
LinearSystem Marginalize(const LinearSystem& system, const std::vector<Index>& kept,
                         const NuisanceColumns& nuisance);

}  // namespace driftfield
