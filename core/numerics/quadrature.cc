#include "core/numerics/quadrature.h"

#include <array>
#include <cmath>

#include "core/numerics/columns.h"

namespace driftfield {
namespace {

constexpr double kEqualStepTolerance =
    1e-6;  // The relative difference below which time steps are equal.

// Sets row `row` of `out` to the mean over [0, 1] of the polynomial through `count` rows from
// `first`, which lie at `times`.
void IntegrateInterpolant(const Matrix& values, Index first, const std::array<double, 4>& times,
                          int count, Index row, Matrix& out) {
  constexpr double kLeft = 0.21132486540518713;  // Two Gauss points are exact for cubics.
  std::array<double, 4> weights{};
  for (int j = 0; j < count; ++j) {
    double left = 1;
    double right = 1;
    double divisor = 2;
    for (int i = 0; i < count; ++i) {
      if (i == j) continue;
      left *= kLeft - times[i];
      right *= 1 - kLeft - times[i];
      divisor *= times[j] - times[i];
    }
    weights[j] = (left + right) / divisor;
  }
  for (Index c = 0; c < values.cols(); ++c) {
    double mean = 0;
    for (int j = 0; j < count; ++j) mean += weights[j] * values(first + j, c);
    out(row, c) = mean;
  }
}

}  // namespace

StepMeans ComputeStepMeans(const Matrix& values, const Vector& steps) {
  const Index rows = values.rows();
  StepMeans means{Matrix(rows, values.cols()), Matrix(rows, values.cols())};
  for (Index c = 0; c < values.cols(); ++c)
    ComputeUniformStepMeans(&values(0, c), rows, &means.forward(0, c), &means.centred(0, c));

  // Then the rows at which the steps are not all equal.
  const Range range = ComputeRange(steps.data(), std::max<Index>(rows - 1, 1));
  const bool is_uniform = range.max - range.min < kEqualStepTolerance * range.min;
  for (Index row = 0; row < rows;
       row = is_uniform ? std::max(row + 1, rows - kQuadratureLookahead) : row + 1) {
    const double step = steps[row];
    if (step == 0) {
      means.forward.row(row).setZero();
      means.centred.row(row).setZero();
      continue;
    }
    const double before = row > 0 ? steps[row - 1] : 0;
    const double next = steps[row + 1];
    const double last = next > 0 ? steps[row + 2] : 0;
    const auto is_equal = [&](double other) {
      return std::abs(other - step) < kEqualStepTolerance * step;
    };
    // A much shorter step would amplify the noise, and a much longer one adds little accuracy.
    const auto is_usable = [&](double other) { return other > 0.4 * step && other < 3.1 * step; };
    if (!is_equal(next) || !is_equal(last) || !is_equal(steps[row + 3]) ||
        !is_equal(steps[row + 4])) {
      const int count = !is_usable(next) ? 2 : is_usable(last) ? 4 : 3;
      IntegrateInterpolant(values, row, {0, 1, 1 + next / step, 1 + (next + last) / step}, count,
                           row, means.forward);
    }
    if (is_equal(before) && is_equal(next)) continue;
    if (is_usable(before)) {
      IntegrateInterpolant(values, row - 1, {-before / step, 0, 1, 1 + next / step},
                           is_usable(next) ? 4 : 3, row, means.centred);
    } else {
      means.centred.row(row) = means.forward.row(row);
    }
  }
  return means;
}

}  // namespace driftfield
