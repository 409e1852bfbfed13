#include "core/numerics/significance.h"

namespace driftfield {

TestResult TestChiSquare(double chi_square, double degrees_of_freedom,
                         const ChiSquareThreshold& threshold, double sample_count) {
  return {chi_square,
          threshold.mean_factor * degrees_of_freedom +
              threshold.z_score * std::sqrt(2 * degrees_of_freedom) + threshold.offset,
          sample_count};
}

TestResult TestMaxChiSquare(double chi_square, double comparison_count, double threshold,
                            double sample_count) {
  return {chi_square, threshold + 2 * std::log(comparison_count), sample_count};
}

}  // namespace driftfield
