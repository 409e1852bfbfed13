// F tests and their intervals, exact for few degrees of freedom, which may be fractional.
#pragma once

#include <vector>

namespace driftfield {

// P(F > f). An infinite `denominator_df` gives that of a chi-square over `numerator_df`.
double ComputeFTailProbability(double f, double numerator_df, double denominator_df);

// The t for which P(|T| > t) = `tail_probability`. `df` may be infinite.
double ComputeStudentCriticalValue(double tail_probability, double df);

// The p-value of Simes (1986) for the hypothesis that all of several hold. It is exact for
// independent tests, and conservative for positively dependent ones.
double CombineBySimes(std::vector<double> p_values);

}  // namespace driftfield
