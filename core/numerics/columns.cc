#include "core/numerics/columns.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "core/numerics/columns.cc"
#include <hwy/foreach_target.h>
// Only after foreach_target.h.
#include "core/numerics/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace driftfield::HWY_NAMESPACE {
namespace {

// out = function(values).
template <class Function>
HWY_INLINE void Transform(const double* values, double* out, Index count,
                          const Function& function) {
  Index i = 0;
  for (; i + kLanes <= count; i += kLanes)
    hn::StoreU(function(hn::LoadU(kTag, values + i)), kTag, out + i);
  if (i < count) StorePartial(function(LoadPartial(values + i, count - i)), out + i, count - i);
}

void ShiftAndScaleImpl(const double* values, double origin, double factor, double* out,
                       Index count) {
  Transform(values, out, count,
            [=](Vec value) HWY_ATTR { return (value - Splat(origin)) * Splat(factor); });
}

void ClampColumnImpl(double* values, Index count, double min, double max) {
  Transform(values, values, count, [=](Vec value) HWY_ATTR {
    return ClampAbove(ClampBelow(value, Splat(min)), Splat(max));
  });
}

// `count` is the number of rows from `first` on.
template <int kVectors>
HWY_INLINE void SumTile(std::span<const Addend> addends, double* out, Index first, Index count) {
  Vec sums[kVectors];
  DRIFTFIELD_UNROLL
  for (Vec& sum : sums) sum = hn::Zero(kTag);
  for (const auto& [factor, values, weights] : addends) {
    DRIFTFIELD_UNROLL
    for (Index u = 0; u < kVectors; ++u) {
      const Index i = u * kLanes;
      Vec value = LoadPartial(values + first + i, count - i);
      if (weights != nullptr) value = hn::Mul(value, LoadPartial(weights + first + i, count - i));
      sums[u] = hn::MulAdd(hn::Set(kTag, factor), value, sums[u]);
    }
  }
  DRIFTFIELD_UNROLL
  for (Index u = 0; u < kVectors; ++u)
    StorePartial(sums[u], out + first + u * kLanes, count - u * kLanes);
}

void SumColumnsImpl(std::span<const Addend> addends, double* out, Index count) {
  Index i = 0;
  for (; i + 4 * kLanes <= count; i += 4 * kLanes) SumTile<4>(addends, out, i, 4 * kLanes);
  for (; i < count; i += kLanes) SumTile<1>(addends, out, i, count - i);
}

// `count` is as in SumTile.
template <int kVectors>
HWY_INLINE void MultiplyTile(std::span<const double* const> factors, double* out, Index first,
                             Index count) {
  Vec products[kVectors];
  DRIFTFIELD_UNROLL
  for (Vec& product : products) product = Splat(1);
  for (const double* factor : factors) {
    DRIFTFIELD_UNROLL
    for (Index u = 0; u < kVectors; ++u)
      products[u] *= LoadPartial(factor + first + u * kLanes, count - u * kLanes);
  }
  DRIFTFIELD_UNROLL
  for (Index u = 0; u < kVectors; ++u)
    StorePartial(products[u], out + first + u * kLanes, count - u * kLanes);
}

void MultiplyColumnsImpl(std::span<const double* const> factors, double* out, Index count) {
  Index i = 0;
  for (; i + 8 * kLanes <= count; i += 8 * kLanes) MultiplyTile<8>(factors, out, i, 8 * kLanes);
  for (; i < count; i += kLanes) MultiplyTile<1>(factors, out, i, count - i);
}

Range ComputeRangeImpl(const double* values, Index rows) {
  Vec low = Splat(values[0]);
  Vec high = low;
  Index i = 0;
  for (; i + kLanes <= rows; i += kLanes) {
    low = hn::Min(low, hn::LoadU(kTag, values + i));
    high = hn::Max(high, hn::LoadU(kTag, values + i));
  }
  for (; i < rows; ++i) {
    low = hn::Min(low, Splat(values[i]));
    high = hn::Max(high, Splat(values[i]));
  }
  return {hn::GetLane(hn::MinOfLanes(kTag, low)), hn::GetLane(hn::MaxOfLanes(kTag, high))};
}

void ComputeBinIndicesImpl(const double* values, Index rows, double origin, double scale, int last,
                           int* bins) {
  const hn::Rebind<std::int32_t, Tag> integers;
  for (Index i = 0; i < rows; i += kLanes) {
    const Vec position =
        hn::Mul(hn::Sub(LoadPartial(values + i, rows - i), Splat(origin)), Splat(scale));
    const Vec bin = hn::Min(hn::IfThenElseZero(IsPositive(position), position), Splat(last));
    std::int32_t tail[kLanes];
    const bool is_full_vector = i + kLanes <= rows;
    hn::StoreU(hn::DemoteTo(integers, bin), integers, is_full_vector ? bins + i : tail);
    if (!is_full_vector) std::copy_n(tail, rows - i, bins + i);
  }
}

void ComputeUniformStepMeansImpl(const double* values, Index rows, double* forward,
                                 double* centred) {
  constexpr double kAdamsMoulton[] = {475, 1427, -798, 482, -173, 27};
  for (Index i = 0; i < rows - 3; i += kLanes) {
    const Index left = rows - 3 - i;
    const auto at = [&](Index k) HWY_ATTR { return LoadPartial(values + i + k, rows - i - k); };
    Vec mean = Splat(0);
    DRIFTFIELD_UNROLL
    for (Index k = 0; k < 6; ++k) mean = hn::MulAdd(Splat(kAdamsMoulton[k] / 1440), at(k), mean);
    StorePartial(mean, forward + i, left - 2);
    const Vec outer = hn::Mul(Splat(1.0 / 24), hn::Add(at(0), at(3)));
    StorePartial(hn::MulSub(Splat(13.0 / 24), hn::Add(at(1), at(2)), outer), centred + i + 1, left);
  }
}

}  // namespace
}  // namespace driftfield::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace driftfield {

HWY_EXPORT(ClampColumnImpl);
HWY_EXPORT(ComputeRangeImpl);
HWY_EXPORT(ComputeBinIndicesImpl);
HWY_EXPORT(ComputeUniformStepMeansImpl);
HWY_EXPORT(MultiplyColumnsImpl);
HWY_EXPORT(ShiftAndScaleImpl);
HWY_EXPORT(SumColumnsImpl);

void ShiftAndScale(const double* values, double origin, double factor, double* out, Index count) {
  // A single trajectory evaluates one value at a time, for which a masked store is slower.
  if (count == 1) {
    *out = (*values - origin) * factor;
    return;
  }
  HWY_DYNAMIC_DISPATCH(ShiftAndScaleImpl)(values, origin, factor, out, count);
}

void ClampColumn(double* values, Index count, double min, double max) {
  HWY_DYNAMIC_DISPATCH(ClampColumnImpl)(values, count, min, max);
}

void SumColumns(std::span<const Addend> addends, double* out, Index count) {
  HWY_DYNAMIC_DISPATCH(SumColumnsImpl)(addends, out, count);
}

void MultiplyColumns(std::span<const double* const> factors, double* out, Index count) {
  HWY_DYNAMIC_DISPATCH(MultiplyColumnsImpl)(factors, out, count);
}

Range ComputeRange(const double* values, Index rows) {
  return HWY_DYNAMIC_DISPATCH(ComputeRangeImpl)(values, rows);
}

void ComputeBinIndices(const double* values, Index rows, double origin, double scale, int last,
                       int* bins) {
  HWY_DYNAMIC_DISPATCH(ComputeBinIndicesImpl)(values, rows, origin, scale, last, bins);
}

void ComputeUniformStepMeans(const double* values, Index rows, double* forward, double* centred) {
  HWY_DYNAMIC_DISPATCH(ComputeUniformStepMeansImpl)(values, rows, forward, centred);
}

}  // namespace driftfield
#endif
