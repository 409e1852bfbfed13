#include "core/numerics/trigonometry.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "core/numerics/trigonometry.cc"
#include <hwy/foreach_target.h>
// Only after foreach_target.h.
#include <hwy/contrib/math/math-inl.h>

#include "core/numerics/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace driftfield::HWY_NAMESPACE {
namespace {

void CosSinImpl(double* angles, double* sines, Index count) {
  for (Index i = 0; i < count; i += kLanes) {
    const Vec angle = ReduceAngle(LoadPartial(angles + i, count - i));
    StorePartial(hn::Cos(kTag, angle), angles + i, count - i);
    StorePartial(hn::Sin(kTag, angle), sines + i, count - i);
  }
}

}  // namespace
}  // namespace driftfield::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace driftfield {

HWY_EXPORT(CosSinImpl);

void CosSinInPlace(double* angles, double* sines, Index count) {
  HWY_DYNAMIC_DISPATCH(CosSinImpl)(angles, sines, count);
}

}  // namespace driftfield
#endif
