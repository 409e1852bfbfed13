#include "core/numerics/distributions.h"

#include <algorithm>
#include <cmath>
#include <unsupported/Eigen/SpecialFunctions>

namespace driftfield {

// The Cornish-Fisher expansion, to within 0.2% from 4 degrees of freedom.
double ComputeStudentQuantile975(double degrees_of_freedom) {
  const double inverse = 1 / degrees_of_freedom;
  return kNormalQuantile975 + inverse * (2.37227 + inverse * (2.82250 + inverse * 2.55585));
}

double ComputeStudentPValue(double t, double degrees_of_freedom) {
  return Eigen::numext::betainc(degrees_of_freedom / 2, 0.5,
                                degrees_of_freedom / (degrees_of_freedom + t * t));
}

double ComputeGammaTail(double value, double mean, double variance) {
  if (!(value > 0)) return 1;
  if (!(mean > 0 && variance > 0)) return value > mean ? 0 : 1;
  const double scale = variance / mean;
  return std::clamp(Eigen::numext::igammac(mean / scale, value / scale), 0.0, 1.0);
}

}  // namespace driftfield
