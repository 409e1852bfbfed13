#include "core/basis/term.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "core/basis/term_list.h"
#include "core/numerics/columns.h"
#include "core/numerics/gaussian.h"
#include "core/numerics/products.h"

namespace driftfield {
namespace {

using Array = Eigen::ArrayXd;

constexpr double kDifferenceStep = 1e-4;

void EvaluateMonomialColumn(const Monomial& monomial, MatrixView features, MatrixSpan out) {
  std::array<const double*, std::tuple_size_v<Monomial>> factors;
  const auto degree = static_cast<std::size_t>(GetDegree(monomial));
  for (std::size_t i = 0; i < degree; ++i) factors[i] = features.col(monomial[i]).data();
  MultiplyColumns(std::span(factors).first(degree), out.data(), out.rows());
}

void EvaluateRidgeColumns(const Term& term, MatrixView features, MatrixSpan out) {
  const auto input_count = static_cast<Index>(term.subset.size());
  const double exponent = HasExponent(term.ridge_function) ? term.parameters[input_count + 1] : 0;
  Array u = Array::Constant(features.rows(), term.parameters[input_count]);
  for (Index j = 0; j < input_count; ++j)
    u += term.parameters[j] * features.col(term.subset[j]).array();

  // A forward difference suffices: these columns only have to span the function's tangent space.
  const Array values = EvaluateRidgeFunction(term.ridge_function, u, exponent);
  const Array slope =
      (EvaluateRidgeFunction(term.ridge_function, u + kDifferenceStep, exponent) - values) *
      (1 / kDifferenceStep);
  const Vector prior_scales = term.ComputeParameterPriorScales();
  out.col(0) = values;
  for (Index j = 0; j < input_count; ++j) {
    out.col(1 + j) = prior_scales[j] * slope * features.col(term.subset[j]).array();
  }
  out.col(1 + input_count) = prior_scales[input_count] * slope;
  if (HasExponent(term.ridge_function)) {
    out.col(2 + input_count) =
        (EvaluateRidgeFunction(term.ridge_function, u, exponent + kDifferenceStep) - values) *
        (prior_scales[input_count + 1] / kDifferenceStep);
  }
  if (!term.IsProduct()) return;
  const Index last = term.parameters.size() - 1;
  const Array factor = features.col(term.monomial[0]).array() + term.parameters[last];
  out.leftCols(1 + last).array().colwise() *= factor;
  out.col(1 + last) = prior_scales[last] * values;
}

void EvaluateKernelColumns(const Term& term, MatrixView features, MatrixSpan out) {
  Matrix points = features(Eigen::all, term.subset);
  if (term.parameters.size() > 0) {
    points = ((points.array() - term.parameters[0]) / term.parameters[1]).asinh();
  }
  Matrix kernels(points.rows(), term.centres.rows());
  ComputeGaussianKernels(points, term.centres, term.eps, kernels);
  out = Multiply(kernels, term.mixing);
  if (!term.IsNoiseScaled()) return;
  const Array sines =
      (features.col(term.subset[0]).array() - term.parameters[0]) / term.parameters[1];
  out.array().colwise() *= EvaluateRidgeFunction(
      RidgeFunction::kExponential, term.parameters[2] / 2 * (1 + sines.square()).log(), 0);
}

void EvaluateHarmonicColumns(const Term& term, MatrixView features, MatrixSpan out) {
  auto real = out.col(0).array();
  auto imaginary = out.col(1).array();
  real.setOnes();
  imaginary.setZero();
  for (Index j = 0; j < term.parameters.size(); ++j) {
    const auto cosine = features.col(term.subset[j]).array();
    const Array sine = std::copysign(1.0, term.parameters[j]) * features.col(term.subset[j] + 1);
    for (int multiple = 0; multiple < std::abs(term.parameters[j]); ++multiple) {
      const Array rotated = real * cosine - imaginary * sine;
      imaginary = real * sine + imaginary * cosine;
      real = rotated;
    }
  }
}

}  // namespace

Index Term::column_count() const {
  switch (kind) {
    case Kind::kRidge:
      return 1 + parameters.size();
    case Kind::kKernels:
      return mixing.cols();
    case Kind::kHarmonic:
      return 2;
    default:
      return 1;
  }
}

Vector Term::ComputeParameterPriorScales() const {
  const auto input_count = static_cast<Index>(subset.size());
  const double slope_norm = parameters.head(input_count).norm();
  Vector prior_scales = Vector::Constant(parameters.size(), 0.7 * slope_norm);
  prior_scales[input_count] =
      ridge_function == RidgeFunction::kSine || HasDomainBoundary(ridge_function) ? 1.5
                                                                                  : slope_norm;
  if (HasDomainBoundary(ridge_function))
    prior_scales.head(input_count).setConstant(1e-6);  // Redundant with the amplitude.
  if (HasExponent(ridge_function)) prior_scales[input_count + 1] = 0.7;
  if (IsProduct()) prior_scales.tail(1).setConstant(3);
  return prior_scales;
}

void Term::Evaluate(MatrixView features, MatrixSpan out) const {
  switch (kind) {
    case Kind::kMonomial:
      EvaluateMonomialColumn(monomial, features, out);
      return;
    case Kind::kRidge:
      EvaluateRidgeColumns(*this, features, out);
      return;
    case Kind::kKernels:
      EvaluateKernelColumns(*this, features, out);
      break;
    case Kind::kHarmonic:
      EvaluateHarmonicColumns(*this, features, out);
      break;
    case Kind::kExpression:
      out.col(0) = EvaluateExpression(expression, features);
      return;
  }
  for (const int factor : monomial) {
    if (factor != kNoFeature) out.array().colwise() *= features.col(factor).array();
  }
}

Matrix EvaluateBasis(const std::vector<Term>& terms, MatrixView features) {
  Matrix columns(features.rows(), CountColumns(terms));
  Index first = 0;
  for (const Term& term : terms) {
    term.Evaluate(features, columns.middleCols(first, term.column_count()));
    first += term.column_count();
  }
  return columns;
}

void Uncertainty::Evaluate(MatrixView features, Eigen::Ref<Vector> out) const {
  const Matrix parts = Multiply(EvaluateBasis(terms, features), factor);
  out.setZero();
  for (Index j = 0; j < parts.cols(); ++j) out += parts.col(j).cwiseAbs2();
  out = out.cwiseSqrt();
}

int GetPolynomialDegree(const Term& term) {
  return GetDegree(term.monomial) + static_cast<int>(term.parameters.lpNorm<1>());
}

int GetDegree(const Monomial& monomial) {
  return static_cast<int>(monomial.size() -
                          std::count(monomial.begin(), monomial.end(), kNoFeature));
}

Monomial MultiplyMonomial(Monomial monomial, int feature) {
  int index = GetDegree(monomial);
  for (; index > 0 && monomial[index - 1] > feature; --index) monomial[index] = monomial[index - 1];
  monomial[index] = feature;
  return monomial;
}

Term MakeMonomialTerm(const Monomial& monomial) {
  Term term;
  term.monomial = monomial;
  return term;
}

Term MakeExpressionTerm(const Expression& expression, const InputMap& input_map) {
  std::vector<Expression> inputs;
  Index feature = 0;
  for (const InputScale& input : input_map.inputs) {
    Expression u = MakeVariable(feature++);
    if (input.periodic) u = ApplyOperation(Operation::kAtan2, MakeVariable(feature++), u);
    inputs.push_back(u * MakeNumber(input.scale) + MakeNumber(input.origin));
  }
  return {.kind = Term::Kind::kExpression,
          .expression = ReplaceLeaves(expression, Operation::kVariable, inputs)};
}

bool IsPolynomial(const Term& term) {
  return term.kind == Term::Kind::kMonomial || term.kind == Term::Kind::kHarmonic;
}

bool IsConstant(const Term& term) { return IsPolynomial(term) && GetPolynomialDegree(term) == 0; }

bool IsLinear(const Term& term) { return IsPolynomial(term) && GetPolynomialDegree(term) <= 1; }

}  // namespace driftfield
