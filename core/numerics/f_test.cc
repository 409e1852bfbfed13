#include "core/numerics/f_test.h"

#include <algorithm>
#include <boost/math/distributions/fisher_f.hpp>
#include <boost/math/distributions/students_t.hpp>

namespace driftfield {
namespace {

constexpr double kMaxDegreesOfFreedom = 1e8;  // Stands for infinity.

}  // namespace

double ComputeFTailProbability(double f, double numerator_df, double denominator_df) {
  const boost::math::fisher_f distribution(numerator_df,
                                           std::min(denominator_df, kMaxDegreesOfFreedom));
  return cdf(complement(distribution, std::min(f, 1e100)));
}

double ComputeStudentCriticalValue(double tail_probability, double df) {
  const boost::math::students_t distribution(std::min(df, kMaxDegreesOfFreedom));
  return quantile(complement(distribution, tail_probability / 2));
}

double CombineBySimes(std::vector<double> p_values) {
  std::sort(p_values.begin(), p_values.end());
  double combined = 1;
  for (std::size_t i = 0; i < p_values.size(); ++i) {
    combined = std::min(
        combined, p_values[i] * static_cast<double>(p_values.size()) / static_cast<double>(i + 1));
  }
  return combined;
}

}  // namespace driftfield
