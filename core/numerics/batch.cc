#include "core/numerics/batch.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "core/numerics/batch.cc"
#include <hwy/foreach_target.h>
// Only after foreach_target.h.
#include "core/numerics/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace driftfield::HWY_NAMESPACE {
namespace {

static_assert(kLaneMultiple % kLanes == 0);

// out = (accumulate ? out : 0) + sign a b, over `kDepth` columns of `a` from `first`.
template <int kDepth>
void MultiplyPanel(const Batch& a, const Batch& b, Index first, bool accumulate, double sign,
                   const Batch& out) {
  const Index lane_count = out.lane_count;
  const Index a_step = a.column_stride * lane_count;
  const Index b_step = b.row_stride * lane_count;
  const Vec signs = Splat(sign);
  for (Index j = 0; j < out.columns; ++j) {
    const double* right = b.data + first * b_step + j * b.column_stride * lane_count;
    for (Index i = 0; i < out.rows; ++i) {
      const double* left = a.data + first * a_step + i * a.row_stride * lane_count;
      double* target = out.data + (i * out.row_stride + j * out.column_stride) * lane_count;
      for (Index lane = 0; lane < lane_count; lane += kLanes) {
        Vec sum = hn::Mul(hn::LoadU(kTag, left + lane), hn::LoadU(kTag, right + lane));
        DRIFTFIELD_UNROLL
        for (int k = 1; k < kDepth; ++k) {
          sum = hn::MulAdd(hn::LoadU(kTag, left + k * a_step + lane),
                           hn::LoadU(kTag, right + k * b_step + lane), sum);
        }
        if (accumulate) sum = hn::MulAdd(signs, sum, hn::LoadU(kTag, target + lane));
        hn::StoreU(sum, kTag, target + lane);
      }
    }
  }
}

void MultiplyBatches(const Batch& a, const Batch& b, bool accumulate, double sign,
                     const Batch& out) {
  constexpr decltype(&MultiplyPanel<1>) kPanels[] = {MultiplyPanel<1>, MultiplyPanel<2>,
                                                     MultiplyPanel<3>, MultiplyPanel<4>};
  for (Index first = 0; first < a.columns; first += 4)
    kPanels[HWY_MIN(a.columns - first, 4) - 1](a, b, first, accumulate || first > 0, sign, out);
}

}  // namespace
}  // namespace driftfield::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace driftfield {

HWY_EXPORT(MultiplyBatches);

void AssignProduct(const Batch& a, const Batch& b, const Batch& out) {
  HWY_DYNAMIC_DISPATCH(MultiplyBatches)(a, b, /*accumulate=*/false, 1, out);
}

void AddProduct(const Batch& a, const Batch& b, const Batch& out) {
  HWY_DYNAMIC_DISPATCH(MultiplyBatches)(a, b, /*accumulate=*/true, 1, out);
}

void SubtractProduct(const Batch& a, const Batch& b, const Batch& out) {
  HWY_DYNAMIC_DISPATCH(MultiplyBatches)(a, b, /*accumulate=*/true, -1, out);
}

}  // namespace driftfield
#endif
