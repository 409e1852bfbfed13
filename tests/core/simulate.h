// Simulated data with a known drift, for the tests of the core library.
#pragma once

#include <cmath>
#include <cstdint>
#include <functional>
#include <random>
#include <string>

#include "driftfield/options.h"
#include "driftfield/types.h"

namespace driftfield {

using DriftFunction = std::function<Vector(const Vector&)>;

struct TrackOptions {
  Index row_count = 10'000;
  double time_step = 0.05;
  double noise_amplitude = 0.5;  // G = noise_amplitude I, and D = G^2 / 2.
  int substep_count = 5;
  std::uint64_t seed = 1;
};

// One track of dX = drift(X) dt + G dW, by Heun's scheme.
inline Rows SimulateTrack(const DriftFunction& drift, Vector x, const TrackOptions& options) {
  std::mt19937_64 random(options.seed);
  std::normal_distribution<double> normal;
  const double h = options.time_step / options.substep_count;
  Rows states(options.row_count, x.size());
  Vector noise_increment(x.size());
  for (Index row = 0; row < options.row_count; ++row) {
    states.row(row) = x;
    for (int k = 0; k < options.substep_count; ++k) {
      for (double& value : noise_increment)
        value = options.noise_amplitude * std::sqrt(h) * normal(random);
      const Vector slope = drift(x);
      x += h / 2 * (slope + drift(x + h * slope + noise_increment)) + noise_increment;
    }
  }
  return states;
}

inline Vector DoubleWellDrift(const Vector& x) { return x.array() - x.array().cube(); }

inline Vector HopfDrift(const Vector& x) {
  return (1 - x.squaredNorm()) * x + Vector{{-x[1], x[0]}};
}

inline Vector Lorenz63Drift(const Vector& x) {
  return Vector{{10 * (x[1] - x[0]), x[0] * (28 - x[2]) - x[1], x[0] * x[1] - 8.0 / 3 * x[2]}};
}

inline Vector Lorenz96Drift(const Vector& x) {
  const Index d = x.size();
  Vector drift(d);
  for (Index i = 0; i < d; ++i) {
    drift[i] = (x[(i + 1) % d] - x[(i + d - 2) % d]) * x[(i + d - 1) % d] - x[i] + 8;
  }
  return drift;
}

// Coordinates named x1, x2...
inline System MakeSystem(Index dimension) {
  System system;
  for (Index i = 1; i <= dimension; ++i) system.coordinates.push_back({"x" + std::to_string(i)});
  return system;
}

// Standard normal entries.
inline Matrix SampleNormalMatrix(Index row_count, Index column_count, std::mt19937_64& random) {
  std::normal_distribution<double> normal;
  return Matrix::NullaryExpr(row_count, column_count, [&] { return normal(random); });
}

// Each coordinate's RMS error over its RMS true drift, then the RMS over coordinates.
inline double ComputeRelativeDriftError(const Rows& estimate, const DriftFunction& drift,
                                        const Rows& points) {
  Rows truth(points.rows(), points.cols());
  for (Index i = 0; i < points.rows(); ++i) truth.row(i) = drift(points.row(i));
  return std::sqrt(
      ((estimate - truth).colwise().squaredNorm().array() / truth.colwise().squaredNorm().array())
          .mean());
}

}  // namespace driftfield
