#include "core/model/support_locator.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "core/model/support_locator.cc"
#include <hwy/foreach_target.h>
// foreach_target.h must come first.
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace driftfield::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

constexpr std::size_t kMaxLanes = 8;

// Computes the extrapolation weight and the target from the levels of all ellipsoids. Ellipsoid j
// has the weight q_j^-8, so the soft minimum (sum of q_j^-8)^(-1/8) never exceeds the true one.
template <class D>
HWY_NOINLINE void ComputeWeightAndTarget(D d, const Support& support, double* levels, double* out,
                                         Index stride) {
  const Index count = support.centres.cols();
  const auto one = hn::Set(d, 1.0);
  const auto min_level = hn::Max(hn::LoadU(d, out + Location::kLevel * stride), one);
  auto total = hn::Zero(d);
  for (Index j = 0; j < count; ++j) {
    auto weight = hn::Div(min_level, hn::Max(hn::LoadU(d, levels + j * kMaxLanes), one));
    for (int square = 0; square < 3; ++square) weight = hn::Mul(weight, weight);
    hn::StoreU(weight, d, levels + j * kMaxLanes);
    total = hn::Add(total, weight);
  }
  const auto soft = hn::Div(min_level, hn::Sqrt(hn::Sqrt(hn::Sqrt(total))));
  auto t = hn::Mul(hn::Sub(soft, one), hn::Set(d, 1 / (Location::kFullWeightLevel - 1)));
  t = hn::Min(hn::Max(t, hn::Zero(d)), one);
  const auto quadratic =
      hn::MulAdd(t, hn::MulAdd(t, hn::Set(d, 6.0), hn::Set(d, -15.0)), hn::Set(d, 10.0));
  hn::StoreU(hn::Mul(hn::Mul(hn::Mul(t, t), t), quadratic), d, out + Location::kWeight * stride);
  for (Index k = 0; k < support.centres.rows(); ++k) {
    auto sum = hn::Zero(d);
    for (Index j = 0; j < count; ++j) {
      sum =
          hn::MulAdd(hn::LoadU(d, levels + j * kMaxLanes), hn::Set(d, support.centres(k, j)), sum);
    }
    hn::StoreU(hn::Div(sum, total), d, out + (Location::kTarget + k) * stride);
  }
}

// One vector of points, whose levels come in as upper bounds. kFeatures is 0 where their number is
// not a small constant.
template <int kFeatures, class D>
HWY_INLINE bool LocateLanes(D d, const Support& support, const double* in, Index in_stride,
                            double stop_level, Index& hint, double* out, Index out_stride) {
  const Index f = kFeatures > 0 ? kFeatures : support.centres.rows();
  const Index count = support.centres.cols();
  const auto ceiling = hn::Set(d, 1e300);
  double levels[Support::kMaxEllipsoids * kMaxLanes];
  auto min_level = hn::LoadU(d, out + Location::kLevel * out_stride);
  hn::StoreU(hn::Zero(d), d, out + Location::kWeight * out_stride);
  if (hn::AllFalse(d, hn::Gt(min_level, hn::Set(d, stop_level)))) return false;
  for (Index attempt = 0, j = hint; attempt < count; ++attempt, j = j + 1 == count ? 0 : j + 1) {
    const double* centre = support.centres.data() + j * f;
    const double* whitener = support.whiteners.data() + j * (f * (f + 1) / 2);
    auto level = hn::Zero(d);
#pragma GCC unroll 6
    for (Index row = 0; row < f; ++row) {
      auto z = hn::Zero(d);
#pragma GCC unroll 6
      for (Index k = 0; k <= row; ++k) {
        const auto offset = hn::Sub(hn::LoadU(d, in + k * in_stride), hn::Set(d, centre[k]));
        z = hn::MulAdd(hn::Set(d, *whitener++), offset, z);
      }
      level = hn::MulAdd(z, z, level);
    }
    level = hn::IfThenElse(hn::Lt(level, ceiling), level, ceiling);  // Overflow may give NaN.
    min_level = hn::Min(min_level, level);
    if (hn::AllFalse(d, hn::Gt(min_level, hn::Set(d, stop_level)))) {
      hint = j;
      hn::StoreU(min_level, d, out + Location::kLevel * out_stride);
      return false;
    }
    hn::StoreU(level, d, levels + j * kMaxLanes);
  }
  hn::StoreU(min_level, d, out + Location::kLevel * out_stride);
  ComputeWeightAndTarget(d, support, levels, out, out_stride);
  return true;
}

template <int kFeatures>
bool LocateRows(const Support& support, const MatrixView& features, double stop_level, Index& hint,
                MatrixSpan& out) {
  const hn::CappedTag<double, kMaxLanes> wide;
  const auto lanes = static_cast<Index>(hn::Lanes(wide));
  bool any_beyond = false;
  Index row = 0;
  for (; row + lanes <= features.rows(); row += lanes) {
    any_beyond |=
        LocateLanes<kFeatures>(wide, support, features.data() + row, features.outerStride(),
                               stop_level, hint, out.data() + row, out.outerStride());
  }
  for (; row < features.rows(); ++row) {
    any_beyond |= LocateLanes<kFeatures>(hn::CappedTag<double, 1>(), support, features.data() + row,
                                         features.outerStride(), stop_level, hint, out.data() + row,
                                         out.outerStride());
  }
  return any_beyond;
}

bool LocateAll(const Support& support, const MatrixView& features, double stop_level, Index& hint,
               MatrixSpan& out) {
  constexpr decltype(&LocateRows<0>) kByFeatures[] = {LocateRows<0>, LocateRows<1>, LocateRows<2>,
                                                      LocateRows<3>, LocateRows<4>, LocateRows<5>,
                                                      LocateRows<6>};
  const Index f = features.cols();
  return kByFeatures[f < std::ssize(kByFeatures) ? f : 0](support, features, stop_level, hint, out);
}

}  // namespace
}  // namespace driftfield::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace driftfield {

HWY_EXPORT(LocateAll);

bool Locator::Locate(const MatrixView& features, double stop_level, MatrixSpan out) {
  constexpr Index kMinRowsForGrid = 20'000;
  located_row_count_ += features.rows() / 8 * 8;
  if (!grid_ && located_row_count_ > kMinRowsForGrid && features.cols() <= LevelGrid::kMaxFeatures)
    grid_.emplace(support_);
  if (grid_) {
    if (!grid_->ComputeUpperBounds(features, stop_level, out.col(Location::kLevel).data())) {
      out.col(Location::kWeight).setZero();
      return false;
    }
  } else {
    out.col(Location::kLevel).setConstant(HUGE_VAL);
  }
  return HWY_DYNAMIC_DISPATCH(LocateAll)(support_, features, stop_level, hint_, out);
}

}  // namespace driftfield
#endif
