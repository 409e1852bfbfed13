// The basis functions from which the default estimator builds a drift or a log-diffusion.
#pragma once

#include <vector>

#include "core/basis/field.h"
#include "core/basis/input_map.h"
#include "driftfield/types.h"

namespace driftfield {

// Functions of one variable u. The last two have a further parameter p.
enum class RidgeFunction {
  kSigmoid = 0,      // tanh u.
  kGaussian = 1,     // exp(-u^2 / 2).
  kLorentzian = 2,   // 1 / (1 + u^2).
  kSoftplus = 3,     // log(1 + exp u).
  kSine = 4,         // sin u.
  kExponential = 5,  // exp u.
  kLogarithm = 6,    // log u.
  kPower = 7,        // (u^p - 1) / p: roots and, at p = -1, Michaelis-Menten kinetics.
  kHill = 8,         // tanh(log(1 + p u) / p): a Hill function with exponent 2 / p.
};

constexpr bool HasExponent(RidgeFunction ridge_function) {
  return ridge_function == RidgeFunction::kPower || ridge_function == RidgeFunction::kHill;
}

// Such a function is scaled so that the smallest u in the data is 1.
constexpr bool HasDomainBoundary(RidgeFunction ridge_function) {
  return ridge_function == RidgeFunction::kLogarithm || ridge_function == RidgeFunction::kPower;
}

// Finite for every finite u: outside its domain the function saturates smoothly.
Eigen::ArrayXd EvaluateRidgeFunction(RidgeFunction ridge_function, Eigen::ArrayXd u,
                                     double exponent);

constexpr Monomial kConstant{kNoFeature, kNoFeature, kNoFeature, kNoFeature, kNoFeature};

// A few columns, each a function of the features times `monomial`.
struct Term {
  enum class Kind { kMonomial = 0, kRidge = 1, kKernels = 2, kHarmonic = 3, kExpression = 4 };

  Kind kind = Kind::kMonomial;
  Monomial monomial = kConstant;
  std::vector<int> subset;  // The features that the function reads.

  // kRidge: u = parameters . (features[subset], 1). The exponent follows, if any, and for a product
  // the shift that is added to `monomial`. The first column is the function, and the others are
  // its derivatives by the parameters, times `ComputeParameterPriorScales`.
  // kHarmonic: the cosine and sine of parameters . angles, with integer parameters. `subset`
  // identifies each angle by its first feature.
  // kKernels: empty, or (a, b) to replace the one feature by u = asinh((feature - a) / b).
  // A third parameter p multiplies the columns by cosh(u)^p.
  Vector parameters;
  RidgeFunction ridge_function = RidgeFunction::kSigmoid;

  // kKernels: Gaussians at `centres`, times `mixing`.
  Matrix centres;
  double eps = 1;
  Matrix mixing;

  Expression expression;  // kExpression: one column. Its variables are the features.

  Index column_count() const;
  // A ridge function times a shifted feature, as in y x / (K + x), where y's origin is unknown.
  bool IsProduct() const { return kind == Kind::kRidge && monomial != kConstant; }
  bool IsNoiseScaled() const { return kind == Kind::kKernels && parameters.size() == 3; }

  // kRidge: the prior standard deviation of each parameter about its current value.
  Vector ComputeParameterPriorScales() const;

  // `features` is n x f and `out` n x column_count().
  void Evaluate(MatrixView features, MatrixSpan out) const;
};

// The terms' columns side by side.
Matrix EvaluateBasis(const std::vector<Term>& terms, MatrixView features);

// The standard error of one output is |[the terms' columns] factor|.
struct Uncertainty {
  std::vector<Term> terms;
  Matrix factor;

  void Evaluate(MatrixView features, Eigen::Ref<Vector> out) const;
};

// `expression` has the inputs of `input_map` as its variables, in the user's units.
Term MakeExpressionTerm(const Expression& expression, const InputMap& input_map);

int GetDegree(const Monomial& monomial);

// The product, whose degree must fit a Monomial.
Monomial MultiplyMonomial(Monomial monomial, int feature);

Term MakeMonomialTerm(const Monomial& monomial);

// A harmonic counts as a polynomial in cosines and sines.
int GetPolynomialDegree(const Term& term);

bool IsConstant(const Term& term);

// The constant, a feature, or the first harmonic of one angle.
bool IsLinear(const Term& term);

// A monomial or a harmonic: the terms that an equation can report.
bool IsPolynomial(const Term& term);

// A sum of terms.
struct Expansion {
  std::vector<Term> terms;
  Vector coefficients;  // One for each column.

  Vector Evaluate(MatrixView features) const {
    return EvaluateBasis(terms, features) * coefficients;
  }
};

}  // namespace driftfield
