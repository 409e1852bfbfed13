// The result of a statistical test, and the chi-square test.
#pragma once

#include <cmath>

namespace driftfield {

// A one-sided test. The default is a test that was not run or does not apply: never significant.
struct TestResult {
  double statistic = 0;
  double threshold = HUGE_VAL;
  double sample_count = 0;  // The steps or bins from which `statistic` was computed.

  bool IsSignificant() const { return statistic > threshold; }
};

// The critical value for k degrees of freedom: mean_factor k + z_score sqrt(2 k) + offset. An exact
// chi-square has mean k and standard deviation sqrt(2 k).
struct ChiSquareThreshold {
  double mean_factor = 1;  // Above 1, it allows for overdispersion.
  double z_score = 0;
  double offset = 0;  // Allows for the skewness at small k.
};

TestResult TestChiSquare(double chi_square, double degrees_of_freedom,
                         const ChiSquareThreshold& threshold, double sample_count);

// Tests the largest of `comparison_count` chi-squares with one degree of freedom each. The
// Bonferroni correction adds 2 log(comparison_count) to the `threshold` of a single one.
TestResult TestMaxChiSquare(double chi_square, double comparison_count, double threshold,
                            double sample_count);

}  // namespace driftfield
