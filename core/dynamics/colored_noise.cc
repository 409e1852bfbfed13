#include "core/dynamics/colored_noise.h"

#include <algorithm>
#include <cmath>
#include <limits>

namespace driftfield {
namespace {

// u - 2 tanh(u / 2), by its series where the difference cancels.
double ComputeBridgeIntegralVariance(double u) {
  return u < 1e-2 ? u * u * u / 12 * (1 - u * u / 10) : u - 2 * std::tanh(u / 2);
}

}  // namespace

// With u = step / tau, the integral given both ends has the mean tau tanh(u / 2) (start + end) and
// the variance 2 variance tau^2 (u - 2 tanh(u / 2)).
void AdvanceColoredNoise(const ColoredNoise& noise, double step, MatrixView first_normals,
                         MatrixView second_normals, MatrixSpan values, MatrixSpan integrals) {
  for (Index k = 0; k < values.cols(); ++k) {
    if (noise.variance[k] == 0) {
      integrals.col(k).setZero();
      continue;
    }
    const double tau = noise.correlation_time[k];
    const double sd = std::sqrt(noise.variance[k]);
    const double u = step / tau;
    const double end_weight = tau * std::tanh(u / 2);
    const double bridge_sd = sd * tau * std::sqrt(2 * ComputeBridgeIntegralVariance(u));
    integrals.col(k) = end_weight * values.col(k) + bridge_sd * second_normals.col(k);
    values.col(k) =
        std::exp(-u) * values.col(k) + sd * std::sqrt(-std::expm1(-2 * u)) * first_normals.col(k);
    integrals.col(k) += end_weight * values.col(k);
  }
}

double GetMinCorrelationTime(const ColoredNoise& noise) {
  double time = std::numeric_limits<double>::infinity();
  for (Index k = 0; k < noise.variance.size(); ++k) {
    if (noise.variance[k] > 0) time = std::min(time, noise.correlation_time[k]);
  }
  return time;
}

double ComputeColoredCrossingRate(const ColoredNoise& noise, Index index, double distance) {
  if (noise.variance.size() == 0) return 0;
  const double ballistic_rate = std::sqrt(noise.variance[index]) / distance;
  return ballistic_rate * std::min(1.0, 2 * ballistic_rate * noise.correlation_time[index]);
}

}  // namespace driftfield
