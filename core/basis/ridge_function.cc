// Evaluates the ridge functions of term.h with SIMD instructions.
#include <cmath>

#include "core/basis/term.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "core/basis/ridge_function.cc"
#include <hwy/foreach_target.h>
// Only after foreach_target.h.
#include <hwy/contrib/math/math-inl.h>

#include "core/numerics/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace driftfield::HWY_NAMESPACE {
namespace {

HWY_INLINE Vec ComputeClampedExp(Vec u) {
  return Exp2(hn::Min(hn::Max(u, Splat(-60)), Splat(60)) * Splat(std::numbers::log2e));
}

HWY_INLINE Vec ComputeTanh(Vec u) {
  return Splat(1) - Splat(2) / (Splat(1) + ComputeClampedExp(u + u));
}

// log u for u >= 1. Below 1 it saturates at log 0.4, and is twice differentiable.
HWY_INLINE Vec ComputeSaturatedLog(Vec u) {
  const auto is_below = hn::Lt(u, Splat(1));
  if (hn::AllFalse(kTag, is_below)) return hn::Log(kTag, u);
  const Vec saturated = Splat(1) + Splat(0.6) * ComputeTanh((u - Splat(1)) / Splat(0.6));
  return hn::Log(kTag, hn::IfThenElse(is_below, saturated, u));
}

// log u where u is well above 0.01; smooth and finite elsewhere.
HWY_INLINE Vec ComputeSmoothedLog(Vec u) {
  constexpr double kSquaredFloor = 1e-4;
  const Vec root = hn::Sqrt(hn::MulAdd(u, u, Splat(kSquaredFloor))) + hn::Abs(u);
  const Vec twice = hn::IfThenElse(IsPositive(u), root, Splat(kSquaredFloor) / root);
  return hn::Log(kTag, twice * Splat(1 / (1 + std::sqrt(1 + kSquaredFloor))));
}

template <class Function>
HWY_INLINE void TransformValues(Eigen::ArrayXd& values, Function function) {
  for (Index i = 0; i < values.size(); i += kLanes) {
    StorePartial(function(LoadPartial(&values[i], values.size() - i)), &values[i],
                 values.size() - i);
  }
}

void ApplyRidgeFunction(RidgeFunction ridge_function, double exponent, Eigen::ArrayXd& values) {
  // The exponent is a divisor. At 1e-6, the limit at 0 is reached to six digits.
  const double p = std::abs(exponent) < 1e-6 ? 1e-6 : exponent;
  switch (ridge_function) {
    case RidgeFunction::kSigmoid:
      return TransformValues(values, [](Vec u) HWY_ATTR { return ComputeTanh(u); });
    case RidgeFunction::kGaussian:
      return TransformValues(values,
                             [](Vec u) HWY_ATTR { return ComputeClampedExp(Splat(-0.5) * u * u); });
    case RidgeFunction::kLorentzian:
      return TransformValues(values, [](Vec u) HWY_ATTR { return Splat(1) / (Splat(1) + u * u); });
    case RidgeFunction::kSoftplus:
      return TransformValues(values, [](Vec u) HWY_ATTR {
        return hn::Max(u, Splat(0)) +
               hn::Log(kTag, Splat(1) + ComputeClampedExp(hn::Neg(hn::Abs(u))));
      });
    case RidgeFunction::kSine:
      return TransformValues(values, [](Vec u) HWY_ATTR { return hn::Sin(kTag, ReduceAngle(u)); });
    case RidgeFunction::kExponential:
      return TransformValues(values, [](Vec u) HWY_ATTR { return ComputeClampedExp(u); });
    case RidgeFunction::kLogarithm:
      return TransformValues(values, [](Vec u) HWY_ATTR { return ComputeSaturatedLog(u); });
    case RidgeFunction::kPower:
      return TransformValues(values, [p](Vec u) HWY_ATTR {
        return (ComputeClampedExp(Splat(p) * ComputeSaturatedLog(u)) - Splat(1)) * Splat(1 / p);
      });
    case RidgeFunction::kHill:
      return TransformValues(values, [p](Vec u) HWY_ATTR {
        return ComputeTanh(ComputeSmoothedLog(Splat(1) + Splat(p) * u) * Splat(1 / p));
      });
  }
}

}  // namespace
}  // namespace driftfield::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace driftfield {

HWY_EXPORT(ApplyRidgeFunction);

Eigen::ArrayXd EvaluateRidgeFunction(RidgeFunction ridge_function, Eigen::ArrayXd u,
                                     double exponent) {
  HWY_DYNAMIC_DISPATCH(ApplyRidgeFunction)(ridge_function, exponent, u);
  return u;
}

}  // namespace driftfield
#endif
