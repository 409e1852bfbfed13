// A compiled field against the closed forms of its terms.
#include "core/basis/field_compiler.h"

#include <gtest/gtest.h>

#include <cmath>
#include <functional>
#include <random>

namespace driftfield {
namespace {

using ExactFunction = std::function<double(const Vector&)>;
using enum RidgeFunction;

// Uniform in [-2, 2]^3.
Matrix SamplePoints() {
  std::mt19937_64 random(1);
  std::uniform_real_distribution<double> uniform(-2, 2);
  return Matrix::NullaryExpr(500, 3, [&] { return uniform(random); });
}

Matrix EvaluateCompiled(const std::vector<Expansion>& outputs, const Matrix& points) {
  Matrix values(points.rows(), std::ssize(outputs));
  CompileField(outputs, Vector::Constant(points.cols(), -2), Vector::Constant(points.cols(), 2))
      .Evaluate(points, values);
  return values;
}

// The largest error over the range of the exact values.
double ComputeRelativeError(const Vector& values, const Vector& exact) {
  return (values - exact).lpNorm<Eigen::Infinity>() / (exact.maxCoeff() - exact.minCoeff());
}

double ComputeCompilationError(const Expansion& expansion, const ExactFunction& function,
                               const Matrix& points = SamplePoints()) {
  Vector exact(points.rows());
  for (Index i = 0; i < points.rows(); ++i) exact[i] = function(points.row(i));
  return ComputeRelativeError(EvaluateCompiled({expansion}, points), exact);
}

// The ridge function itself, without its derivative columns.
Expansion MakeRidge(RidgeFunction function, std::vector<int> subset, const Vector& parameters,
                    const Monomial& factor = kConstant) {
  return {{{Term::Kind::kRidge, factor, std::move(subset), parameters, function}},
          Vector::Unit(1 + parameters.size(), 0)};
}

// The tolerance is estimated at the knots. The error between them is of the same order.
constexpr double kTolerance = 2 * kSplineTolerance;

TEST(FieldCompiler, SumsRepeatedMonomialsExactly) {
  const Term x = MakeMonomialTerm(MultiplyMonomial(kConstant, 0));
  const Term xzz = MakeMonomialTerm({0, 2, 2, kNoFeature, kNoFeature});
  EXPECT_LT(ComputeCompilationError(
                {{x, xzz, Term{}, x}, Vector{{2, -3, 0.5, 5}}},
                [](const Vector& p) { return 0.5 + 7 * p[0] - 3 * p[0] * p[2] * p[2]; }),
            1e-14);
}

TEST(FieldCompiler, ExpandsHarmonicsExactly) {
  const Eigen::ArrayXXd angles = SamplePoints();
  Matrix points(angles.rows(), 5);
  points << angles.col(0).cos(), angles.col(0).sin(), angles.col(1).cos(), angles.col(1).sin(),
      angles.col(2);
  const Term harmonic{
      Term::Kind::kHarmonic, MultiplyMonomial(kConstant, 4), {0, 2}, Vector{{2, -1}}};
  const auto exact = [](const Vector& p) {
    const double phase = 2 * std::atan2(p[1], p[0]) - std::atan2(p[3], p[2]);
    return p[4] * (3 * std::cos(phase) + 0.5 * std::sin(phase));
  };
  EXPECT_LT(ComputeCompilationError({{harmonic}, Vector{{3, 0.5}}}, exact, points), 1e-14);
}

TEST(FieldCompiler, MatchesEachRidgeFunction) {
  struct Case {
    RidgeFunction function;
    Vector parameters;
    double (*exact)(double u);
  };
  const Case cases[] = {
      {kSigmoid, Vector{{8, 1}}, [](double u) { return std::tanh(u); }},
      {kGaussian, Vector{{3, -1}}, [](double u) { return std::exp(-u * u / 2); }},
      {kLorentzian, Vector{{5, 2}}, [](double u) { return 1 / (1 + u * u); }},
      {kSoftplus, Vector{{-6, 1}}, [](double u) { return std::log1p(std::exp(u)); }},
      {kSine, Vector{{7, 0.3}}, [](double u) { return std::sin(u); }},
      {kExponential, Vector{{1.5, -1}}, [](double u) { return std::exp(u); }},
      {kLogarithm, Vector{{2, 5.5}}, [](double u) { return std::log(u); }},
      {kPower, Vector{{2, 5.5, -1}}, [](double u) { return 1 - 1 / u; }},
  };
  for (const Case& test : cases) {
    const auto exact = [&](const Vector& p) {
      return test.exact(test.parameters[0] * p[1] + test.parameters[1]);
    };
    EXPECT_LT(ComputeCompilationError(MakeRidge(test.function, {1}, test.parameters), exact),
              kTolerance)
        << "ridge function " << static_cast<int>(test.function);
  }
}

TEST(FieldCompiler, ResolvesLogarithmOverSixDecades) {
  Matrix points = SamplePoints();
  points.col(0) = 4 * Eigen::ArrayXd::LinSpaced(points.rows(), -14, 0).exp() - 2;
  EXPECT_LT(ComputeCompilationError(
                MakeRidge(kLogarithm, {0}, Vector{{1e6, 2e6 + 1}}),
                [](const Vector& p) { return std::log1p(1e6 * (p[0] + 2)); }, points),
            kTolerance);
}

TEST(FieldCompiler, MatchesObliqueAndProductRidges) {
  EXPECT_LT(
      ComputeCompilationError(MakeRidge(kSigmoid, {0, 2}, Vector{{2, -1, 0.5}}),
                              [](const Vector& p) { return std::tanh(2 * p[0] - p[2] + 0.5); }),
      kTolerance);
  EXPECT_LT(ComputeCompilationError(
                MakeRidge(kSigmoid, {0}, Vector{{2, 0.5, 3}}, MultiplyMonomial(kConstant, 1)),
                [](const Vector& p) { return (p[1] + 3) * std::tanh(2 * p[0] + 0.5); }),
            kTolerance);
}

TEST(FieldCompiler, MatchesKernelSum) {
  const Term kernels{.kind = Term::Kind::kKernels,
                     .subset = {0, 2},
                     .centres = Matrix{{0, 1}, {-1, 0.5}},
                     .eps = 2,
                     .mixing = Matrix{{1, 2}, {0, -1}}};
  const auto exact = [](const Vector& p) {
    const auto kernel = [&](double a, double b) {
      return std::exp(-(std::pow(p[0] - a, 2) + std::pow(p[2] - b, 2)) / 2);
    };
    return 7 * kernel(0, 1) - 2 * kernel(-1, 0.5);
  };
  EXPECT_LT(ComputeCompilationError({{kernels}, Vector{{3, 2}}}, exact), 1e-10);
}

TEST(FieldCompiler, KeepsDerivativeColumnsAndOutputsApart) {
  std::vector<Expansion> outputs = {
      MakeRidge(kGaussian, {0, 1}, Vector{{1, -2, 0.5}}),
      MakeRidge(kSigmoid, {2}, Vector{{2, 0.5, -1}}, MultiplyMonomial(kConstant, 0)),
      MakeRidge(kHill, {1}, Vector{{0.5, 0.2, 0.8}})};
  for (Expansion& output : outputs) output.coefficients = Vector{{1, 0.3, -0.2, 0.1}};
  const Matrix points = SamplePoints();
  const Matrix values = EvaluateCompiled(outputs, points);
  for (Index k = 0; k < values.cols(); ++k)
    EXPECT_LT(ComputeRelativeError(values.col(k), outputs[k].Evaluate(points)), kTolerance) << k;
}

}  // namespace
}  // namespace driftfield
