#include "core/basis/field.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <random>

#include "tests/core/simd_target_test.h"
#include "tests/core/simulate.h"

namespace driftfield {
namespace {

double EvaluateSplineDirectly(const CubicBSpline& spline, const Vector& x) {
  double position = x.dot(spline.direction) - spline.warp_center;
  if (spline.warp_scale != 0) position = std::asinh(position / spline.warp_scale);
  const double t =
      std::clamp((position - spline.start) / spline.spacing, 0.0, spline.coefficients.size() - 3.0);
  double value = 0;
  for (Index k = 0; k < spline.coefficients.size(); ++k) {
    const double r = std::abs(t + 1 - static_cast<double>(k));
    const double basis = std::pow(std::max(2 - r, 0.0), 3) - 4 * std::pow(std::max(1 - r, 0.0), 3);
    value += spline.coefficients[k] * basis / 6;
  }
  return spline.multiplier == kNoFeature ? value : value * x[spline.multiplier];
}

Vector EvaluateKernelSumDirectly(const KernelSum& sum, const Vector& x) {
  Vector values(sum.centres.rows());
  for (Index j = 0; j < values.size(); ++j) {
    values[j] = -(x(sum.subset) - sum.centres.row(j).transpose()).squaredNorm() / sum.eps;
  }
  const bool normalised = sum.normaliser.size() > 0;
  const double shift = normalised ? values.maxCoeff() : 0;
  for (double& value : values) value = std::exp(value - shift);
  return sum.weights.transpose().lazyProduct(values) /
         (normalised ? sum.normaliser.dot(values) : 1);
}

Vector EvaluateFieldDirectly(const Field& field, const Vector& x) {
  Vector value = Vector::Zero(field.output_count());
  for (Index m = 0; m < field.coefficients.rows(); ++m) {
    double product = 1;
    for (const int factor : field.monomials[m]) product *= factor == kNoFeature ? 1 : x[factor];
    value += product * field.coefficients.row(m);
  }
  for (const CubicBSpline& spline : field.splines)
    value[spline.output] += EvaluateSplineDirectly(spline, x);
  for (const KernelSum& sum : field.kernel_sums) value += EvaluateKernelSumDirectly(sum, x);
  return value;
}

class FieldTest : public SimdTargetTest {
 protected:
  Matrix DrawNormal(Index rows, Index columns) {
    return SampleNormalMatrix(rows, columns, random_);
  }

  KernelSum MakeNormalisedSum() {
    return {{0, 1, 2},
            DrawNormal(77, 3),
            0.5,
            DrawNormal(77, 2),
            DrawNormal(77, 1).array().abs() + 0.1};
  }

  void ExpectReferenceValues(const Field& field, double scale) {
    for (const Index n : {0, 1, 3, 8, 13, 32, 77}) {
      const Matrix features = scale * DrawNormal(n + 1, 3);
      Matrix out = Matrix::Constant(n + 8, 2, -1);
      field.Evaluate(features.topRows(n), out.topRows(n));
      for (Index i = 0; i < n; ++i) {
        const Vector expected = EvaluateFieldDirectly(field, features.row(i));
        EXPECT_LT((out.row(i).transpose() - expected).norm(), 1e-10 * (1 + expected.norm()))
            << "point " << i << " of " << n;
      }
      EXPECT_TRUE((out.bottomRows(8).array() == -1).all());
    }
  }

  std::mt19937_64 random_{3};
};
DRIFTFIELD_INSTANTIATE_FOR_SIMD_TARGETS(FieldTest);

TEST_P(FieldTest, MatchesReferenceImplementation) {
  constexpr int kNo = kNoFeature;
  Field field{{{kNo, kNo, kNo, kNo, kNo}, {1, kNo, kNo, kNo, kNo}, {0, 0, 1, 2, 2}},
              DrawNormal(3, 2)};
  field.coefficients(1, 0) = 0;
  field.splines = {{Vector{{0, 1, 0}}, kNoFeature, 0, -1, 0.25, DrawNormal(12, 1)},
                   {Vector{{1, 0, 0}}, kNoFeature, 1, -5, 1, DrawNormal(14, 1), 0.3, 0.01},
                   {DrawNormal(3, 1), 2, 1, -0.5, 1, DrawNormal(4, 1)}};
  field.kernel_sums = {{{2, 0}, DrawNormal(5, 2), 2, DrawNormal(5, 2)}, MakeNormalisedSum()};
  ExpectReferenceValues(field, 1);
}

TEST_P(FieldTest, NormalisedSumIsCorrectWhereEveryKernelUnderflows) {
  ExpectReferenceValues({.coefficients = Matrix(0, 2), .kernel_sums = {MakeNormalisedSum()}}, 30);
}

TEST_P(FieldTest, BoundedPartsStayFiniteAtAnyDistance) {
  const Field field{.coefficients = Matrix(0, 2),
                    .splines = {{Vector{{1, 1, 0}}, kNoFeature, 0, -1, 0.25, DrawNormal(12, 1)}},
                    .kernel_sums = {MakeNormalisedSum()}};
  for (const double scale : {1e20, 1e300}) {
    Matrix out(41, 2);
    field.Evaluate(scale * DrawNormal(41, 3), out);
    EXPECT_TRUE(out.allFinite());
  }
}

}  // namespace
}  // namespace driftfield
