// Low-degree polynomials of a model's standardized coordinates, as test functions and regressors.
#pragma once

#include <vector>

#include "core/basis/input_map.h"
#include "core/basis/term.h"
#include "driftfield/description.h"

namespace driftfield {

class PolynomialBasis {
 public:
  // Over the first `dimension` coordinates, of the highest degree up to `max_degree` that has at
  // most `max_term_count` terms, and at least of degree 1. The description must have a sample.
  PolynomialBasis(const Description& description, Index dimension, int max_degree,
                  Index max_term_count);

  // One column for each term, the constant first. Far from the data the functions level off, so
  // that no outlier dominates.
  Matrix Evaluate(MatrixView states) const;

  double GetScale(Index coordinate) const { return input_map_.inputs[coordinate].scale; }

 private:
  InputMap input_map_;
  std::vector<Term> terms_;
};

// R with R' R = (gram + a small ridge)^-1, which tolerates collinear and zero columns.
Matrix ComputeRidgeWhitener(Matrix gram);

}  // namespace driftfield
