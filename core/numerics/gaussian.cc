#include "core/numerics/gaussian.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "core/numerics/gaussian.cc"
#include <hwy/foreach_target.h>
// Only after foreach_target.h.
#include "core/numerics/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace driftfield::HWY_NAMESPACE {
namespace {

void GaussianBlockImpl(const MatrixView& points, const MatrixView& centres, double eps,
                       MatrixSpan& out) {
  constexpr int kVectors = 4;
  const double rate = ComputeGaussianRate(eps);
  const Index rows = points.rows();
  const Index coordinates = points.cols();
  for (Index j = 0; j < centres.rows(); ++j) {
    const auto centre = [&](Index k) { return centres(j, k); };
    double* column = GetEntryAddress(out, 0, j);
    Index row = 0;
    for (; row + kVectors * kLanes <= rows; row += kVectors * kLanes) {
      Vec squared[kVectors];
      ComputeSquaredDistances(
          coordinates,
          [&](Index k, int u)
              HWY_ATTR { return hn::LoadU(kTag, GetEntryAddress(points, row + u * kLanes, k)); },
          centre, squared);
      DRIFTFIELD_UNROLL
      for (int u = 0; u < kVectors; ++u) {
        hn::StoreU(EvaluateGaussian(squared[u], rate), kTag, column + row + u * kLanes);
      }
    }
    for (; row < rows; row += kLanes) {
      Vec squared[1];
      ComputeSquaredDistances(
          coordinates,
          [&](Index k, int)
              HWY_ATTR { return LoadPartial(GetEntryAddress(points, row, k), rows - row); },
          centre, squared);
      StorePartial(EvaluateGaussian(squared[0], rate), column + row, rows - row);
    }
  }
}

void ExpInPlaceImpl(MatrixSpan& values) {
  const Index rows = values.rows();
  for (Index j = 0; j < values.cols(); ++j) {
    for (Index row = 0; row < rows; row += kLanes) {
      double* at = GetEntryAddress(values, row, j);
      StorePartial(Exp(LoadPartial(at, rows - row)), at, rows - row);
    }
  }
}

}  // namespace
}  // namespace driftfield::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace driftfield {

HWY_EXPORT(GaussianBlockImpl);
HWY_EXPORT(ExpInPlaceImpl);

void ComputeGaussianKernels(MatrixView points, MatrixView centres, double eps, MatrixSpan out) {
  HWY_DYNAMIC_DISPATCH(GaussianBlockImpl)(points, centres, eps, out);
}

void ExpInPlace(MatrixSpan values) { HWY_DYNAMIC_DISPATCH(ExpInPlaceImpl)(values); }

}  // namespace driftfield
#endif
