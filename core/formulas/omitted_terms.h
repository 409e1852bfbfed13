// The uncertainty that term selection adds to the coefficients that it keeps.
#pragma once

#include "driftfield/types.h"

namespace driftfield {

// A column that is not in a least-squares fit, but may be in the true function.
struct OmittedColumn {
  double sum_of_squares = 0;    // Of the whitened column.
  double unexplained = 0;       // The part of that sum which the fit's columns do not span.
  double residual_product = 0;  // With the fit's residual.
  Vector regression;            // Its coefficients on the fit's columns.
  double log_odds_against = 0;  // A priori.
  double prior_variance = 0;    // Of its coefficient, if it is present.
};

struct OmissionEffect {
  double probability = 0;  // That it is present, a posteriori.
  Vector variances;        // What it adds to those of the fit's coefficients.
  // It is probable, sizeable, and confounded with the fit's columns, whose coefficients would
  // mislead without it.
  bool is_needed = false;
};

// `standard_errors` are those of the fit's coefficients, and `signal` its explained chi-square.
OmissionEffect AssessOmission(const OmittedColumn& column, const Vector& standard_errors,
                              double signal);

}  // namespace driftfield
