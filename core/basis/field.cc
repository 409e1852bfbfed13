#include "core/basis/field.h"

#include <cstdint>

#include "core/basis/kernel_sum.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "core/basis/field.cc"
#include <hwy/foreach_target.h>
// Only after foreach_target.h.
#include <hwy/contrib/math/math-inl.h>

#include "core/numerics/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace driftfield::HWY_NAMESPACE {
namespace {

// kVectors vectors of consecutive points, and one output's running sum at them.
template <class D, int kVectors>
class Tile {
 public:
  using V = hn::Vec<D>;
  static constexpr D kD{};
  static constexpr Index kWidth = hn::MaxLanes(kD);

  HWY_INLINE Tile(const MatrixView& features, Index row)
      : features_(features.data() + row), stride_(features.outerStride()) {
    DRIFTFIELD_UNROLL
    for (int u = 0; u < kVectors; ++u) sum_[u] = hn::Zero(kD);
  }

  HWY_INLINE void Add(const Monomial& monomial, double coefficient) {
    V product[kVectors];
    DRIFTFIELD_UNROLL
    for (int u = 0; u < kVectors; ++u) product[u] = hn::Set(kD, coefficient);
    for (const int factor : monomial) {
      if (factor == kNoFeature) break;
      DRIFTFIELD_UNROLL
      for (int u = 0; u < kVectors; ++u) product[u] = hn::Mul(product[u], LoadFeature(factor, u));
    }
    DRIFTFIELD_UNROLL
    for (int u = 0; u < kVectors; ++u) sum_[u] = hn::Add(sum_[u], product[u]);
  }

  HWY_INLINE void Add(const CubicBSpline& spline) {
    V position[kVectors];
    ComputeKnotPositions(spline, position);

    // A point's four coefficients are contiguous. Copying and transposing them is faster than four
    // gathers.
    const hn::Rebind<std::int32_t, D> integers;
    HWY_ALIGN std::int32_t knots[kVectors * kWidth];
    HWY_ALIGN double gathered[kVectors * kWidth * 4];
    const V last_knot = hn::Set(kD, static_cast<double>(spline.coefficients.size() - 4));
    DRIFTFIELD_UNROLL
    for (int u = 0; u < kVectors; ++u) {
      const auto knot = hn::DemoteTo(integers, hn::Min(position[u], last_knot));
      hn::StoreU(knot, integers, knots + u * kWidth);
      position[u] = hn::Sub(position[u], hn::PromoteTo(kD, knot));
    }
    const double* coefficients = spline.coefficients.data();
    DRIFTFIELD_UNROLL
    for (Index i = 0; i < kVectors * kWidth; ++i) {
      const hn::CappedTag<double, 4> four;
      DRIFTFIELD_UNROLL
      for (std::size_t k = 0; k < 4; k += hn::MaxLanes(four)) {
        hn::StoreU(hn::LoadU(four, coefficients + knots[i] + k), four, gathered + 4 * i + k);
      }
    }
    DRIFTFIELD_UNROLL
    for (int u = 0; u < kVectors; ++u) {
      V value = EvaluatePiece(gathered + 4 * u * kWidth, position[u]);
      if (spline.multiplier != kNoFeature)
        value = hn::Mul(value, LoadFeature(spline.multiplier, u));
      sum_[u] = hn::Add(sum_[u], value);
    }
  }

  HWY_INLINE void Store(double* out) const {
    DRIFTFIELD_UNROLL
    for (int u = 0; u < kVectors; ++u) hn::StoreU(sum_[u], kD, out + u * kWidth);
  }

 private:
  HWY_INLINE V LoadFeature(Index feature, int u) const {
    return hn::LoadU(kD, features_ + feature * stride_ + u * kWidth);
  }

  // The points' positions in knot intervals. NaN maps to 0, so that no load is out of bounds.
  HWY_INLINE void ComputeKnotPositions(const CubicBSpline& spline, V (&position)[kVectors]) const {
    DRIFTFIELD_UNROLL
    for (int u = 0; u < kVectors; ++u) position[u] = hn::Set(kD, -spline.warp_center);
    for (Index k = 0; k < spline.direction.size(); ++k) {
      if (spline.direction[k] == 0) continue;
      DRIFTFIELD_UNROLL
      for (int u = 0; u < kVectors; ++u) {
        position[u] = hn::MulAdd(LoadFeature(k, u), hn::Set(kD, spline.direction[k]), position[u]);
      }
    }
    for (int u = 0; u < kVectors && spline.warp_scale != 0; ++u) {
      position[u] = hn::CallAsinh(kD, hn::Mul(position[u], hn::Set(kD, 1 / spline.warp_scale)));
    }
    const V end = hn::Set(kD, static_cast<double>(spline.coefficients.size() - 3));
    DRIFTFIELD_UNROLL
    for (int u = 0; u < kVectors; ++u) {
      const V t =
          hn::Mul(hn::Sub(position[u], hn::Set(kD, spline.start)), hn::Set(kD, 1 / spline.spacing));
      position[u] = hn::Min(hn::IfThenElseZero(hn::Gt(t, hn::Zero(kD)), t), end);
    }
  }

  // The B-spline's piece in powers of t, from four interleaved coefficients for each point.
  static HWY_INLINE V EvaluatePiece(const double* coefficients, V t) {
    V c0, c1, c2, c3;
    hn::LoadInterleaved4(kD, coefficients, c0, c1, c2, c3);
    const V three = hn::Set(kD, 3);
    const V outer = hn::Add(c0, c2);
    const V cubic = hn::MulAdd(hn::Sub(c1, c2), three, hn::Sub(c3, c0));
    const V square = hn::Mul(hn::NegMulAdd(c1, hn::Set(kD, 2), outer), three);
    const V linear = hn::Mul(hn::Sub(c2, c0), three);
    const V constant = hn::MulAdd(c1, hn::Set(kD, 4), outer);
    const V value = hn::MulAdd(hn::MulAdd(hn::MulAdd(cubic, t, square), t, linear), t, constant);
    return hn::Mul(value, hn::Set(kD, 1.0 / 6));
  }

  const double* features_;
  Index stride_;
  V sum_[kVectors];
};

template <class D, int kVectors>
void EvaluateTile(const Field& field, const MatrixView& features, Index row, MatrixSpan& out) {
  for (Index output = 0; output < field.output_count(); ++output) {
    Tile<D, kVectors> tile(features, row);
    const double* coefficient = GetEntryAddress(field.coefficients, 0, output);
    for (const Monomial& monomial : field.monomials) {
      if (*coefficient != 0) tile.Add(monomial, *coefficient);
      ++coefficient;
    }
    for (const CubicBSpline& spline : field.splines) {
      if (spline.output == output) tile.Add(spline);
    }
    tile.Store(GetEntryAddress(out, row, output));
  }
}

void EvaluateMonomialsAndSplines(const Field& field, const MatrixView& features, MatrixSpan& out) {
  const Index rows = features.rows();
  Index row = 0;
  if (rows < kLanes) {
    for (; row < rows; ++row) EvaluateTile<hn::CappedTag<double, 1>, 1>(field, features, row, out);
    return;
  }
  for (; row + 4 * kLanes <= rows; row += 4 * kLanes) {
    EvaluateTile<Tag, 4>(field, features, row, out);
  }
  // The last vector overlaps the one before it.
  for (; row < rows; row += kLanes) {
    EvaluateTile<Tag, 1>(field, features, HWY_MIN(row, rows - kLanes), out);
  }
}

}  // namespace
}  // namespace driftfield::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace driftfield {

HWY_EXPORT(EvaluateMonomialsAndSplines);

void Field::Evaluate(MatrixView features, MatrixSpan out) const {
  HWY_DYNAMIC_DISPATCH(EvaluateMonomialsAndSplines)(*this, features, out);
  for (const KernelSum& sum : kernel_sums) AddKernelSum(sum, features, out);
  for (const auto& [expression, output] : expressions)
    out.col(output) += EvaluateExpression(expression, features);
}

}  // namespace driftfield
#endif
