#include "core/basis/field_sum.h"

#include <algorithm>
#include <utility>

namespace driftfield {

void AddField(Field addend, Field& sum) {
  for (Index i = 0; i < std::ssize(addend.monomials); ++i) {
    const Index row = std::ranges::find(sum.monomials, addend.monomials[i]) - sum.monomials.begin();
    if (row == std::ssize(sum.monomials)) {
      sum.monomials.push_back(addend.monomials[i]);
      sum.coefficients.conservativeResizeLike(Matrix::Zero(row + 1, sum.output_count()));
    }
    sum.coefficients.row(row) += addend.coefficients.row(i);
  }
  for (CubicBSpline& spline : addend.splines) sum.splines.push_back(std::move(spline));
  for (OutputExpression& each : addend.expressions) sum.expressions.push_back(std::move(each));
  for (KernelSum& kernels : addend.kernel_sums) {
    // Sums on the same centres share their exponentials.
    const auto same = std::ranges::find_if(sum.kernel_sums, [&](const KernelSum& other) {
      return other.normaliser.size() == 0 && other.subset == kernels.subset &&
             other.eps == kernels.eps && other.centres.rows() == kernels.centres.rows() &&
             other.centres == kernels.centres;
    });
    if (same == sum.kernel_sums.end()) {
      sum.kernel_sums.push_back(std::move(kernels));
    } else {
      same->weights += kernels.weights;
    }
  }
}

}  // namespace driftfield
