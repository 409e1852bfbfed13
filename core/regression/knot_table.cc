#include "core/regression/knot_table.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "core/regression/knot_table.cc"
#include <hwy/foreach_target.h>
// Only after foreach_target.h.
#include "core/numerics/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace driftfield::HWY_NAMESPACE {
namespace {

constexpr hn::ScalableTag<float> kFloats;
constexpr Index kFloatLanes = hn::MaxLanes(kFloats);
constexpr Index kTileVectors = KnotTable::kTileSize / kFloatLanes;

// out = the sum over the knots k of v(k) get_factor(k, &v(k)), for one tile.
template <class GetFactor>
HWY_INLINE void SumTile(const float* tile, Index knot_count, GetFactor get_factor, float* out) {
  hn::Vec<decltype(kFloats)> sums[kTileVectors];
  DRIFTFIELD_UNROLL
  for (auto& sum : sums) sum = hn::Zero(kFloats);
  for (Index k = 0; k < knot_count; ++k) {
    DRIFTFIELD_UNROLL
    for (Index u = 0; u < kTileVectors; ++u) {
      const float* const values = tile + k * KnotTable::kTileSize + u * kFloatLanes;
      sums[u] = hn::MulAdd(hn::LoadU(kFloats, values), get_factor(k, values), sums[u]);
    }
  }
  DRIFTFIELD_UNROLL
  for (Index u = 0; u < kTileVectors; ++u) hn::StoreU(sums[u], kFloats, out + u * kFloatLanes);
}

void MultiplyTiles(const Eigen::MatrixXf& tiles, const Eigen::MatrixXf& weights,
                   Eigen::MatrixXf& out) {
  for (Index row = 0; row < out.rows(); row += KnotTable::kTileSize) {
    for (Index j = 0; j < weights.cols(); ++j) {
      const float* const column = &weights(0, j);
      SumTile(
          tiles.data() + row * weights.rows(), weights.rows(),
          [column](Index k, const float*) HWY_ATTR { return hn::Set(kFloats, column[k]); },
          &out(row, j));
    }
  }
}

void SumTileQuadraticForms(const Eigen::MatrixXf& tiles, const Eigen::VectorXf& squares,
                           const Eigen::VectorXf& products, Eigen::VectorXf& out) {
  const auto get_factor = [a = squares.data(), b = products.data()](Index k,
                                                                    const float* values) HWY_ATTR {
    return hn::MulAdd(hn::Set(kFloats, a[k]), hn::LoadU(kFloats, values),
                      hn::Set(kFloats, b[k]) * hn::LoadU(kFloats, values + KnotTable::kTileSize));
  };
  for (Index row = 0; row < out.size(); row += KnotTable::kTileSize)
    SumTile(tiles.data() + row * squares.size(), squares.size(), get_factor, &out[row]);
}

}  // namespace
}  // namespace driftfield::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace driftfield {

HWY_EXPORT(MultiplyTiles);
HWY_EXPORT(SumTileQuadraticForms);

KnotTable::KnotTable(const Matrix& values)
    : function_count_(values.cols()),
      tile_count_((function_count_ + kTileSize - 1) / kTileSize),
      tiles_(Eigen::MatrixXf::Zero(kTileSize, tile_count_ * values.rows() + 1)) {
  constexpr double kMinMagnitude = 1e-10;  // Products of smaller values are subnormal, and slow.
  for (Index i = 0; i < function_count_; ++i) {
    for (Index k = 0; k < values.rows(); ++k) {
      if (std::abs(values(k, i)) < kMinMagnitude) continue;
      tiles_(i % kTileSize, i / kTileSize * values.rows() + k) = static_cast<float>(values(k, i));
    }
  }
}

Matrix KnotTable::Multiply(const Matrix& weights) const {
  Eigen::MatrixXf sums(tile_count_ * kTileSize, weights.cols());
  HWY_DYNAMIC_DISPATCH(MultiplyTiles)(tiles_, weights.cast<float>(), sums);
  return sums.topRows(function_count_).cast<double>();
}

Eigen::ArrayXd KnotTable::ComputeQuadraticForms(const Vector& squares,
                                                const Vector& products) const {
  Eigen::VectorXf sums(tile_count_ * kTileSize);
  HWY_DYNAMIC_DISPATCH(SumTileQuadraticForms)
  (tiles_, squares.cast<float>(), products.cast<float>(), sums);
  return sums.head(function_count_).cast<double>();
}

}  // namespace driftfield
#endif
