#include "core/basis/kernel_sum.h"

#include <algorithm>
#include <limits>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "core/basis/kernel_sum.cc"
#include <hwy/foreach_target.h>
// Only after foreach_target.h.
#include "core/numerics/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace driftfield::HWY_NAMESPACE {
namespace {

// The weights of each output, then those of the normaliser.
Index CountSums(const KernelSum& sum) { return sum.weights.cols() + (sum.normaliser.size() > 0); }

const double* GetWeights(const KernelSum& sum, Index column) {
  return column < sum.weights.cols() ? GetEntryAddress(sum.weights, 0, column)
                                     : sum.normaliser.data();
}

// Whether the terms of a normalised sum underflow unless the smallest squared distance is
// subtracted from all, which leaves the ratio unchanged.
HWY_INLINE bool NeedsShift(const KernelSum& sum, double nearest) {
  return sum.normaliser.size() > 0 &&
         nearest * ComputeGaussianRate(sum.eps) < kMinKernelExponent / 2;
}

// Clamping prevents infinite distances from giving NaN.
HWY_INLINE Vec EvaluateShiftedGaussian(Vec squared, Vec shift, double rate) {
  const Vec max_distance = hn::Set(kTag, 1e300);
  return EvaluateGaussian(hn::Sub(hn::Min(squared, max_distance), hn::Min(shift, max_distance)),
                          rate);
}

// The sums at kVectors * kLanes points, one in each lane. Replaces each point's `shift` by its
// smallest squared distance.
template <int kVectors>
void SumAcrossPoints(const KernelSum& sum, const MatrixView& features, Index row,
                     Vec (&shift)[kVectors], Vec (*totals)[kVectors]) {
  constexpr Index kBatch = 32;
  const double rate = ComputeGaussianRate(sum.eps);
  const Index sums = CountSums(sum);
  Vec nearest[kVectors];
  Vec values[kBatch][kVectors];
  DRIFTFIELD_UNROLL
  for (int u = 0; u < kVectors; ++u) {
    nearest[u] = hn::Set(kTag, std::numeric_limits<double>::infinity());
  }
  for (Index first = 0; first < sum.centres.rows(); first += kBatch) {
    const Index count = std::min(kBatch, sum.centres.rows() - first);
    for (Index j = 0; j < count; ++j) {
      Vec squared[kVectors];
      ComputeSquaredDistances(
          sum.centres.cols(),
          [&](Index k, int u) HWY_ATTR {
            return hn::LoadU(kTag, GetEntryAddress(features, row + u * kLanes, sum.subset[k]));
          },
          [&](Index k) { return sum.centres(first + j, k); }, squared);
      DRIFTFIELD_UNROLL
      for (int u = 0; u < kVectors; ++u) {
        nearest[u] = hn::Min(nearest[u], squared[u]);
        values[j][u] = EvaluateShiftedGaussian(squared[u], shift[u], rate);
      }
    }
    for (Index column = 0; column < sums; ++column) {
      const double* weights = GetWeights(sum, column) + first;
      Vec total[kVectors];
      DRIFTFIELD_UNROLL
      for (int u = 0; u < kVectors; ++u) total[u] = first == 0 ? hn::Zero(kTag) : totals[column][u];
      for (Index j = 0; j < count; ++j) {
        DRIFTFIELD_UNROLL
        for (int u = 0; u < kVectors; ++u) {
          total[u] = hn::MulAdd(values[j][u], hn::Set(kTag, weights[j]), total[u]);
        }
      }
      DRIFTFIELD_UNROLL
      for (int u = 0; u < kVectors; ++u) totals[column][u] = total[u];
    }
  }
  DRIFTFIELD_UNROLL
  for (int u = 0; u < kVectors; ++u) shift[u] = nearest[u];
}

template <int kVectors>
void AddAtPoints(const KernelSum& sum, const MatrixView& features, Index row, MatrixSpan& out) {
  Vec totals[kMaxKernelSumOutputs + 1][kVectors];
  Vec shift[kVectors];
  for (Vec& vector : shift) vector = hn::Zero(kTag);
  SumAcrossPoints(sum, features, row, shift, totals);
  Vec farthest = shift[0];
  for (const Vec& vector : shift) farthest = hn::Max(farthest, vector);
  if (NeedsShift(sum, hn::GetLane(hn::MaxOfLanes(kTag, farthest)))) {
    SumAcrossPoints(sum, features, row, shift, totals);
  }
  const Index outputs = sum.weights.cols();
  for (int u = 0; u < kVectors; ++u) {
    Vec scale = hn::Set(kTag, 1);
    if (sum.normaliser.size() > 0) scale = hn::Div(scale, totals[outputs][u]);
    for (Index column = 0; column < outputs; ++column) {
      double* destination = GetEntryAddress(out, row + u * kLanes, column);
      hn::StoreU(hn::MulAdd(totals[column][u], scale, hn::LoadU(kTag, destination)), kTag,
                 destination);
    }
  }
}

// The sums at one point, with one centre in each lane. Returns the smallest squared distance.
double SumAcrossCentres(const KernelSum& sum, const MatrixView& features, Index row, double shift,
                        Vec* totals) {
  constexpr int kVectors = 4;
  const double rate = ComputeGaussianRate(sum.eps);
  const Index sums = CountSums(sum);
  const Index centres = sum.centres.rows();
  const auto point = [&](Index k) { return features(row, sum.subset[k]); };
  const Vec infinity = hn::Set(kTag, std::numeric_limits<double>::infinity());
  Vec nearest = infinity;
  for (Index column = 0; column < sums; ++column) totals[column] = hn::Zero(kTag);

  Index j = 0;
  for (; j + kVectors * kLanes <= centres; j += kVectors * kLanes) {
    Vec values[kVectors];
    ComputeSquaredDistances(
        sum.centres.cols(),
        [&](Index k, int u)
            HWY_ATTR { return hn::LoadU(kTag, GetEntryAddress(sum.centres, j + u * kLanes, k)); },
        point, values);
    DRIFTFIELD_UNROLL
    for (int u = 0; u < kVectors; ++u) {
      nearest = hn::Min(nearest, values[u]);
      values[u] = EvaluateShiftedGaussian(values[u], hn::Set(kTag, shift), rate);
    }
    for (Index column = 0; column < sums; ++column) {
      const double* weights = GetWeights(sum, column) + j;
      Vec total = totals[column];
      DRIFTFIELD_UNROLL
      for (int u = 0; u < kVectors; ++u) {
        total = hn::MulAdd(values[u], hn::LoadU(kTag, weights + u * kLanes), total);
      }
      totals[column] = total;
    }
  }
  for (; j < centres; j += kLanes) {
    Vec squared[1];
    ComputeSquaredDistances(
        sum.centres.cols(),
        [&](Index k, int)
            HWY_ATTR { return LoadPartial(GetEntryAddress(sum.centres, j, k), centres - j); },
        point, squared);
    const auto is_valid_lane = hn::FirstN(kTag, std::min(kLanes, centres - j));
    const Vec distances = hn::IfThenElse(is_valid_lane, squared[0], infinity);
    nearest = hn::Min(nearest, distances);
    const Vec values = EvaluateShiftedGaussian(distances, hn::Set(kTag, shift), rate);
    for (Index column = 0; column < sums; ++column) {
      const Vec weights = LoadPartial(GetWeights(sum, column) + j, centres - j);
      totals[column] = hn::MulAdd(values, weights, totals[column]);
    }
  }
  return hn::GetLane(hn::MinOfLanes(kTag, nearest));
}

void AddAtPoint(const KernelSum& sum, const MatrixView& features, Index row, MatrixSpan& out) {
  Vec totals[kMaxKernelSumOutputs + 1];
  const double nearest = SumAcrossCentres(sum, features, row, 0, totals);
  if (NeedsShift(sum, nearest)) SumAcrossCentres(sum, features, row, nearest, totals);
  const Index outputs = sum.weights.cols();
  const double scale = sum.normaliser.size() > 0 ? 1 / SumLanes(totals[outputs]) : 1;
  for (Index column = 0; column < outputs; ++column) {
    out(row, column) += SumLanes(totals[column]) * scale;
  }
}

void AddKernelSumImpl(const KernelSum& sum, const MatrixView& features, MatrixSpan& out) {
  if (sum.centres.rows() == 0) return;
  const Index rows = features.rows();
  Index row = 0;
  for (; row + 4 * kLanes <= rows; row += 4 * kLanes) AddAtPoints<4>(sum, features, row, out);
  for (; row + kLanes <= rows; row += kLanes) AddAtPoints<1>(sum, features, row, out);
  for (; row < rows; ++row) AddAtPoint(sum, features, row, out);
}

}  // namespace
}  // namespace driftfield::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace driftfield {

HWY_EXPORT(AddKernelSumImpl);

void AddKernelSum(const KernelSum& sum, const MatrixView& features, MatrixSpan& out) {
  HWY_DYNAMIC_DISPATCH(AddKernelSumImpl)(sum, features, out);
}

}  // namespace driftfield
#endif
