#include "core/formulas/subset_fit.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <tuple>

#include "core/formulas/least_squares.h"
#include "core/numerics/products.h"

namespace driftfield {

SubsetFit::SubsetFit(const FunctionData& data, const std::vector<Term>& terms,
                     const Matrix& further_columns)
    : data_(data) {
  const std::vector<Term> sorted = SortWithDivisors(terms);
  monomials_ = ListUserMonomials(sorted, data.input_map());
  const Index monomial_count = std::ssize(monomials_);
  const Index count = monomial_count + further_columns.cols();
  kept_.resize(count);
  std::iota(kept_.begin(), kept_.end(), 0);
  columns_ = data.Whiten(EvaluateBasis(sorted, data.features()));
  columns_.conservativeResize(Eigen::NoChange, count);
  if (count > monomial_count) columns_.rightCols(further_columns.cols()) = further_columns;
  root_ = FactorInverseGram(ComputeGram(columns_));
  moments_ = Multiply(root_, MultiplyTransposed(columns_, data.target()));
  projector_ = Matrix::Identity(count, count);
  factor_ = root_;
  factor_.leftCols(monomial_count) =
      Multiply(root_.leftCols(monomial_count),
               BuildUserUnitsTransform(sorted, data.input_map()).transpose());
}

void SubsetFit::Remove(Index index) {
  const Vector direction = factor_.col(index).stableNormalized();
  factor_ -= direction * (direction.transpose() * factor_);
  projector_ -= direction * direction.transpose();
  std::erase(kept_, index);
}

void SubsetFit::RemoveInsignificant(double min_z_score) {
  // The highest degrees go first: far from the origin, they are collinear with lower ones.
  const auto rank = [&](Index i) {
    if (i >= std::ssize(monomials_)) return std::tuple(true, 0, 0.0);
    const double z_score = std::abs(factor_.col(i).stableNormalized().dot(moments_));
    return std::tuple(z_score >= min_z_score, -Prior::GetFamily(monomials_[i].term), z_score);
  };
  while (!kept_.empty()) {
    const Index weakest = std::ranges::min(kept_, {}, rank);
    if (std::get<0>(rank(weakest))) break;
    Remove(weakest);
  }
}

void SubsetFit::KeepOnly(const std::vector<UserMonomial>& monomials) {
  for (Index i = std::ssize(monomials_) - 1; i >= 0; --i) {
    if (std::ranges::count(monomials, monomials_[i].expression, &UserMonomial::expression) == 0)
      Remove(i);
  }
}

std::vector<UserMonomial> SubsetFit::ListKeptMonomials() const {
  std::vector<UserMonomial> kept;
  for (const Index i : kept_) {
    if (i < std::ssize(monomials_)) kept.push_back(monomials_[i]);
  }
  return kept;
}

Vector SubsetFit::ComputeCoefficients() const {
  return Vector(factor_.transpose() * moments_)(kept_);
}

Vector SubsetFit::ComputeStandardErrors() const {
  return Vector(factor_.colwise().stableNorm())(kept_);
}

double SubsetFit::ComputeSignal() const { return Multiply(projector_, moments_).squaredNorm(); }

Matrix SubsetFit::ComputeBasis() const {
  return Multiply(columns_, MultiplyTransposed(root_, projector_));
}

Vector SubsetFit::ComputeWhitenedValues() const {
  return Multiply(columns_, MultiplyTransposed(root_, Multiply(projector_, moments_)));
}

std::vector<OmittedColumn> SubsetFit::DescribeOmitted(const Matrix& columns) const {
  if (columns.cols() == 0) return {};
  const Matrix spanned =
      Multiply(projector_, Multiply(root_, MultiplyTransposed(columns_, columns)));
  const Matrix regressions = MultiplyTransposed(factor_, spanned);
  const Vector products = MultiplyTransposed(columns, data_.target() - ComputeWhitenedValues());
  std::vector<OmittedColumn> omitted;
  for (Index j = 0; j < columns.cols(); ++j) {
    const double sum = columns.col(j).squaredNorm();
    // Below this floor, the difference is rounding.
    const double unexplained = sum - spanned.col(j).squaredNorm();
    const bool is_resolved = unexplained > 1e-9 * sum;
    omitted.push_back({sum, is_resolved ? unexplained : 1e-9 * sum, is_resolved ? products[j] : 0,
                       regressions.col(j)(kept_)});
  }
  return omitted;
}

}  // namespace driftfield
