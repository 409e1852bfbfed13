// Tail probabilities and quantiles, for p-values and intervals.
#pragma once

namespace driftfield {

constexpr double kNormalQuantile975 = 1.959963984540054;

// The 97.5% quantile of Student's t.
double ComputeStudentQuantile975(double degrees_of_freedom);

// P(|T| > |t|) for Student's t.
double ComputeStudentPValue(double t, double degrees_of_freedom);

// P(X > value) for the gamma distribution with that mean and variance.
double ComputeGammaTail(double value, double mean, double variance);

}  // namespace driftfield
