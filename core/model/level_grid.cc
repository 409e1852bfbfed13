#include "core/model/level_grid.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <span>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "core/model/level_grid.cc"
#include <hwy/foreach_target.h>
// Only after foreach_target.h.
#include "core/numerics/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace driftfield::HWY_NAMESPACE {
namespace {

// Each axis has this many boxes, centered on 0. The first and the last are unbounded.
constexpr int kBitsPerAxis = 5;
constexpr int kBoxesPerAxis = 1 << kBitsPerAxis;
constexpr double kBoxWidth = 0.2;

// Writes whole SIMD vectors, so `boxes` must be padded.
void ComputeBoxIndices(const MatrixView& features, Index first, Index count, std::int32_t* boxes) {
  const hn::Rebind<std::int32_t, Tag> integers;
  std::fill_n(boxes, (count + kLanes - 1) / kLanes * kLanes, 0);
  for (Index k = features.cols() - 1; k >= 0; --k) {
    const double* column = GetEntryAddress(features, first, k);
    for (Index i = 0; i < count; i += kLanes) {
      Vec position = hn::MulAdd(LoadPartial(column + i, count - i), hn::Set(kTag, 1 / kBoxWidth),
                                hn::Set(kTag, kBoxesPerAxis / 2.0));
      position = hn::IfThenElseZero(hn::Gt(position, hn::Zero(kTag)), position);  // Also for NaN.
      const auto index =
          hn::DemoteTo(integers, hn::Min(position, hn::Set(kTag, kBoxesPerAxis - 1)));
      hn::StoreU(hn::Add(hn::ShiftLeft<kBitsPerAxis>(hn::LoadU(integers, boxes + i)), index),
                 integers, boxes + i);
    }
  }
}

}  // namespace
}  // namespace driftfield::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace driftfield {
namespace {

using HWY_NAMESPACE::kBoxesPerAxis;
using HWY_NAMESPACE::kBoxWidth;
using Point = Eigen::Array<double, LevelGrid::kMaxFeatures, 1>;

// A cached byte holds a BoxBound in its high bits, and the index of the box's nearest ellipsoid.
enum BoxBound : std::uint8_t { kInside, kInMargin, kUnbounded, kUnknown };
constexpr int kEllipsoidBits = 6;
static_assert(Support::kMaxEllipsoids == 1 << kEllipsoidBits);

// |W_j offset|^2.
template <int kFeatures>
double ComputeWhitenedSquare(const double* whitener, const Point& offset) {
  double level = 0;
#pragma GCC unroll 3
  for (Index row = 0; row < kFeatures; ++row) {
    double z = 0;
#pragma GCC unroll 3
    for (Index k = 0; k <= row; ++k) z += *whitener++ * offset[k];
    level += z * z;
  }
  return level;
}

inline double ComputeWhitenedSquare(const Support& support, Index j, const Point& offset) {
  const double* whitener = &support.whiteners(0, j);
  const Index feature_count = support.centres.rows();
  return feature_count == 3   ? ComputeWhitenedSquare<3>(whitener, offset)
         : feature_count == 2 ? ComputeWhitenedSquare<2>(whitener, offset)
                              : ComputeWhitenedSquare<1>(whitener, offset);
}

double ComputeWhitenedNorm(const Support& support, Index j, const Point& offset) {
  return std::sqrt(ComputeWhitenedSquare(support, j, offset));
}

}  // namespace

HWY_EXPORT(ComputeBoxIndices);

LevelGrid::LevelGrid(const Support& support)
    : support_(support),
      box_radii_(Vector::Zero(support.centres.cols())),
      cached_bounds_(std::lround(std::pow(kBoxesPerAxis, support.centres.rows())),
                     kUnknown << kEllipsoidBits) {
  for (Index j = 0; j < box_radii_.size(); ++j) {
    for (const Point& corner : {Point(1, 1, 1), Point(1, 1, -1), Point(1, -1, 1), Point(1, -1, -1)})
      box_radii_[j] =
          std::max(box_radii_[j], ComputeWhitenedNorm(support, j, 0.501 * kBoxWidth * corner));
  }
}

std::uint8_t LevelGrid::ComputeBoxBound(int box) const {
  const Index features = support_.centres.rows();
  Point middle = Point::Zero();
  for (Index k = 0; k < features; ++k, box /= kBoxesPerAxis) {
    const int index = box % kBoxesPerAxis;
    if (index == 0 || index == kBoxesPerAxis - 1) return kUnbounded << kEllipsoidBits;
    middle[k] = (index + 0.5 - kBoxesPerAxis / 2.0) * kBoxWidth;
  }
  double radius = HUGE_VAL, min_norm = HUGE_VAL;
  Index nearest = 0;
  for (Index j = 0; j < box_radii_.size(); ++j) {
    Point offset = middle;
    offset.head(features) -= support_.centres.col(j).array();
    const double norm = ComputeWhitenedNorm(support_, j, offset);
    radius = std::min(radius, norm + box_radii_[j]);
    if (norm < min_norm) nearest = j;
    min_norm = std::min(min_norm, norm);
  }
  const BoxBound bound = radius * radius <= support_.inside_level ? kInside
                         : radius <= 1                            ? kInMargin
                                                                  : kUnbounded;
  return static_cast<std::uint8_t>(bound << kEllipsoidBits | nearest);
}

bool LevelGrid::ComputeUpperBounds(const MatrixView& features, double stop_level, double* levels) {
  constexpr double kRoundingMargin = 1 + 1e-9;
  const std::array<double, 4> bounds = {support_.inside_level, 1, HUGE_VAL, HUGE_VAL};
  std::array<std::int32_t, 256> boxes, unresolved_rows;
  std::uint8_t* const cached_bounds = cached_bounds_.data();
  bool exceeds_stop_level = false;
  for (Index first = 0; first < features.rows(); first += std::ssize(boxes)) {
    const auto count = static_cast<int>(std::min(std::ssize(boxes), features.rows() - first));
    HWY_DYNAMIC_DISPATCH(ComputeBoxIndices)(features, first, count, boxes.data());
    int unresolved_count = 0;
    for (int i = 0; i < count; ++i) {
      const double bound = levels[first + i] = bounds[cached_bounds[boxes[i]] >> kEllipsoidBits];
      unresolved_rows[unresolved_count] = i;
      unresolved_count += bound > stop_level;
    }
    for (const int i : std::span(unresolved_rows).first(unresolved_count)) {
      std::uint8_t& cached = cached_bounds[boxes[i]];
      if (cached >> kEllipsoidBits == kUnknown) cached = ComputeBoxBound(boxes[i]);
      const Index nearest = cached % Support::kMaxEllipsoids;
      Point offset = Point::Zero();
      for (Index k = 0; k < features.cols(); ++k)
        offset[k] = features(first + i, k) - support_.centres(k, nearest);
      const double level = kRoundingMargin * ComputeWhitenedSquare(support_, nearest, offset);
      levels[first + i] = level <= stop_level ? level : HUGE_VAL;  // Also for NaN.
      exceeds_stop_level |= !(level <= stop_level);
    }
  }
  return exceeds_stop_level;
}

}  // namespace driftfield
#endif
