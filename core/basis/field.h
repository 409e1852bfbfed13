// A smooth function from a unit's features (see InputMap) to a few outputs, in the form that is
// fastest to evaluate. It is the result of every estimator.
#pragma once

#include <array>
#include <vector>

#include "core/expression/expression.h"
#include "driftfield/types.h"

namespace driftfield {

constexpr int kNoFeature = -1;

// A product of features, in increasing order and padded with kNoFeature. No factors: 1.
using Monomial = std::array<int, 5>;

// A uniform cubic B-spline along `direction`, times one feature or 1. With
// t = (features . direction - start) / spacing, clamped to [0, coefficients.size() - 3] and
// i = floor(t), its value is the sum over k = 0..3 of coefficients[i + k] B_k(t - i).
struct CubicBSpline {
  Vector direction;  // Usually a unit vector along one feature.
  int multiplier = kNoFeature;
  int output = 0;
  double start = 0;
  double spacing = 1;
  Vector coefficients;
  // If `warp_scale` is not 0, asinh((features . direction - warp_center) / warp_scale) replaces the
  // dot product, which concentrates the knots near `warp_center`. Otherwise `warp_center` is 0.
  double warp_center = 0;
  double warp_scale = 0;
};

// The sum over j of exp(-|features[subset] - centres.row(j)|^2 / eps) weights.row(j).
struct KernelSum {
  std::vector<int> subset;
  Matrix centres;  // c x subset.size().
  double eps = 1;
  Matrix weights;  // c x outputs.
  // If not empty, the sum is divided by the same sum with these c positive weights. Far from all
  // centres the ratio tends to that of the nearest one.
  Vector normaliser;
};

// An expression whose variables are the features.
struct OutputExpression {
  Expression expression;
  int output = 0;
};

// The sum of a polynomial, splines, kernel sums and expressions.
struct Field {
  std::vector<Monomial> monomials;
  Matrix coefficients;  // monomials.size() x outputs. Many are zero.
  std::vector<CubicBSpline> splines;
  std::vector<KernelSum> kernel_sums;
  std::vector<OutputExpression> expressions;

  Index output_count() const { return coefficients.cols(); }
  bool IsPolynomial() const {
    return splines.empty() && kernel_sums.empty() && expressions.empty();
  }

  // `features` is n x f and `out` n x outputs. Single-threaded, and vectorized for any n.
  void Evaluate(MatrixView features, MatrixSpan out) const;
};

}  // namespace driftfield
