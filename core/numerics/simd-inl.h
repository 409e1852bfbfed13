// Helpers for the SIMD code. Like Highway's own headers, it is included once for each target.
#if defined(DRIFTFIELD_NUMERICS_SIMD_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef DRIFTFIELD_NUMERICS_SIMD_INL_H_
#undef DRIFTFIELD_NUMERICS_SIMD_INL_H_
#else
#define DRIFTFIELD_NUMERICS_SIMD_INL_H_
#endif

#include <hwy/highway.h>

#include <cmath>
#include <numbers>

#include "driftfield/types.h"

// Arrays of vectors stay in registers only if the loops over them are unrolled.
#define DRIFTFIELD_UNROLL _Pragma("GCC unroll 16")

HWY_BEFORE_NAMESPACE();
namespace driftfield::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

using Tag = hn::ScalableTag<double>;
using Vec = hn::Vec<Tag>;
constexpr Tag kTag;
constexpr Index kLanes = hn::MaxLanes(kTag);

HWY_INLINE Vec Splat(double value) { return hn::Set(kTag, value); }
HWY_INLINE auto IsPositive(Vec values) { return hn::Gt(values, hn::Zero(kTag)); }

// These keep a NaN in `value`, which hn::Max and hn::Min do only on some targets.
HWY_INLINE Vec ClampBelow(Vec value, Vec min) { return hn::IfThenElse(value < min, min, value); }
HWY_INLINE Vec ClampAbove(Vec value, Vec max) { return hn::IfThenElse(value > max, max, value); }

// Loads the first `count` lanes, or all if it is larger, and zeroes the others.
HWY_INLINE Vec LoadPartial(const double* from, Index count) {
  if (count >= kLanes) return hn::LoadU(kTag, from);
#if HWY_MEM_OPS_MIGHT_FAULT
  HWY_ALIGN double lanes[kLanes] = {};
  for (Index i = 0; i < count; ++i) lanes[i] = from[i];
  return hn::Load(kTag, lanes);
#else
  return hn::MaskedLoad(hn::FirstN(kTag, HWY_MAX(count, 0)), kTag, from);
#endif
}

HWY_INLINE void StorePartial(Vec values, double* to, Index count) {
  if (count >= kLanes) return hn::StoreU(values, kTag, to);
#if HWY_MEM_OPS_MIGHT_FAULT
  HWY_ALIGN double lanes[kLanes];
  hn::Store(values, kTag, lanes);
  for (Index i = 0; i < count; ++i) to[i] = lanes[i];
#else
  hn::BlendedStore(values, hn::FirstN(kTag, HWY_MAX(count, 0)), kTag, to);
#endif
}

HWY_INLINE double SumLanes(Vec values) { return hn::GetLane(hn::SumOfLanes(kTag, values)); }

// 2^x for x from -1022 to 1023, to a relative error of 5e-14.
HWY_INLINE Vec Exp2(Vec x) {
  // The Chebyshev fit of (2^r - 1) / r on [-1/2, 1/2], highest power first.
  constexpr double kSeries[] = {
      1.0206153653989995e-07, 1.3255228392034747e-06, 1.5252671717118484e-05,
      0.0001540345583759637,  0.0013333558202658208,  0.009618129159421625,
      0.05550410866464235,    0.24022650695812908,    0.6931471805599466};
  // Adding this rounds x, and leaves the biased exponent of the result in the lowest bits.
  const Vec rounder = hn::Set(kTag, 0x1.8p52 + 1023);
  const Vec rounded = hn::Add(x, rounder);
  const Vec r = hn::Sub(x, hn::Sub(rounded, rounder));
  Vec series = hn::Set(kTag, kSeries[0]);
  DRIFTFIELD_UNROLL
  for (int k = 1; k < 9; ++k) series = hn::MulAdd(series, r, hn::Set(kTag, kSeries[k]));
  const hn::RebindToUnsigned<Tag> bits;
  const Vec power = hn::BitCast(kTag, hn::ShiftLeft<52>(hn::BitCast(bits, rounded)));
  return hn::Mul(hn::MulAdd(series, r, hn::Set(kTag, 1)), power);
}

// e^x for any x.
HWY_INLINE Vec Exp(Vec x) {
  const Vec exponent = x * Splat(std::numbers::log2e);
  return hn::IfThenElse(exponent > Splat(1023), Splat(HUGE_VAL),
                        hn::IfThenZeroElse(exponent < Splat(-1022), Exp2(exponent)));
}

// The equivalent angle in [-pi, pi]. Highway's sine and cosine are accurate only up to 39,000, and
// unwrapped angles grow without bound.
HWY_INLINE Vec ReduceAngle(Vec angle) {
  const Vec turns = hn::Mul(angle, Splat(std::numbers::inv_pi / 2));
  return hn::Mul(hn::Sub(turns, hn::Round(turns)), Splat(2 * std::numbers::pi));
}

// Kernel values under 2^kMinKernelExponent are zero, so that their products are never subnormal,
// which is slow.
constexpr double kMinKernelExponent = -300;

// The factor that turns a squared distance into the exponent of two.
HWY_INLINE double ComputeGaussianRate(double eps) { return -std::numbers::log2e / eps; }

HWY_INLINE Vec EvaluateGaussian(Vec squared_distance, double rate) {
  const Vec exponent = hn::Mul(squared_distance, hn::Set(kTag, rate));
  return hn::IfThenZeroElse(hn::Lt(exponent, hn::Set(kTag, kMinKernelExponent)), Exp2(exponent));
}

// out[u] = the sum over k < `coordinates` of (many(k, u) - one(k))^2, for vectors `many` and
// scalars `one`.
template <int kVectors, class Many, class One>
HWY_INLINE void ComputeSquaredDistances(Index coordinates, Many many, One one,
                                        Vec (&out)[kVectors]) {
  DRIFTFIELD_UNROLL
  for (int u = 0; u < kVectors; ++u) out[u] = hn::Zero(kTag);
  for (Index k = 0; k < coordinates; ++k) {
    const Vec value = hn::Set(kTag, one(k));
    DRIFTFIELD_UNROLL
    for (int u = 0; u < kVectors; ++u) {
      const Vec difference = hn::Sub(many(k, u), value);
      out[u] = hn::MulAdd(difference, difference, out[u]);
    }
  }
}

// The address of an entry of a column-major matrix.
template <class M>
HWY_INLINE auto* GetEntryAddress(M& matrix, Index row, Index column) {
  return matrix.data() + column * matrix.outerStride() + row;
}

}  // namespace driftfield::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
