#include "core/formulas/function_data.h"

#include <algorithm>
#include <vector>

#include "core/formulas/least_squares.h"
#include "core/numerics/linear_algebra.h"
#include "core/numerics/products.h"

namespace driftfield {

FunctionData::FunctionData(const InputMap& input_map, const BinnedSamples& samples,
                           const GivenEquations* equations)
    : input_map_(input_map),
      features_(samples.features),
      inputs_(samples.size(), std::ssize(input_map.inputs)),
      root_weights_(ComputeCappedWeights(samples).cwiseSqrt()),
      target_(root_weights_.cwiseProduct(samples.targets)) {
  for (Index j = 0; j < inputs_.cols(); ++j)
    MakeExpressionTerm(MakeVariable(j), input_map).Evaluate(features_, inputs_.col(j));
  if (equations != nullptr) UseEquations(*equations);
}

// With the orthonormal Q = (weighted columns) T and T' gram T = L L', a change Q b has the
// chi-square |L' b - L^-1 T' moments|^2.
void FunctionData::UseEquations(const GivenEquations& all_equations) {
  std::vector<Term> terms = all_equations.terms;
  std::stable_partition(terms.begin(), terms.end(), IsPolynomial);
  const GivenEquations equations = all_equations.Restrict(terms);
  // A column is left out if the earlier ones span all but this fraction. A filter blurs kernel
  // terms unlike the others, which T would amplify.
  std::vector<double> min_fractions;
  for (const Term& term : terms) {
    min_fractions.insert(min_fractions.end(), term.column_count(),
                         IsPolynomial(term)                  ? 1e-5
                         : term.kind == Term::Kind::kKernels ? 0.1
                                                             : 0.003);
  }
  const Matrix columns = root_weights_.asDiagonal() * EvaluateBasis(terms, features_);
  Matrix basis(columns.rows(), columns.cols());
  Matrix transform(columns.cols(), columns.cols());
  Index rank = 0;
  for (Index j = 0; j < columns.cols(); ++j) {
    Vector column = columns.col(j);
    Vector coefficients = Vector::Unit(columns.cols(), j);
    for (int pass = 0; pass < 2; ++pass) {  // Gram-Schmidt needs two to be accurate.
      const Vector projection = basis.leftCols(rank).transpose() * column;
      column -= basis.leftCols(rank) * projection;
      coefficients -= transform.leftCols(rank) * projection;
    }
    const double norm = column.norm();
    if (!(norm > min_fractions[j] * columns.col(j).norm())) continue;
    basis.col(rank) = column / norm;
    transform.col(rank++) = coefficients / norm;
  }
  basis_ = basis.leftCols(rank);
  transform.conservativeResize(Eigen::NoChange, rank);
  Matrix gram = MultiplyTransposed(transform, Multiply(equations.gram, transform));
  // The weights alone give the identity. This covers the rounding that T amplifies.
  gram.diagonal() = gram.diagonal().cwiseMax(1e-5);
  const Matrix inverse_root = FactorInverseGram(gram);
  correction_ = InvertLowerTriangular(inverse_root).transpose() - Matrix::Identity(rank, rank);
  target_ += basis_ * (correction_ * (basis_.transpose() * target_) +
                       inverse_root * (transform.transpose() * equations.moments));
}

Matrix FunctionData::Whiten(MatrixView values) const {
  Matrix whitened = root_weights_.asDiagonal() * values;
  if (basis_.size() > 0 && whitened.size() > 0)
    whitened += Multiply(basis_, Multiply(correction_, MultiplyTransposed(basis_, whitened)));
  return whitened;
}

}  // namespace driftfield
