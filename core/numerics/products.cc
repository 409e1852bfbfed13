#include "core/numerics/products.h"

#include <algorithm>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "core/numerics/products.cc"
#include <hwy/foreach_target.h>
// Only after foreach_target.h.
#include "core/numerics/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace driftfield::HWY_NAMESPACE {
namespace {

// A tile of kTileHeight x kTileWidth sums fills most of the registers.
constexpr int kTileHeight = HWY_ARCH_X86 && kLanes < 8 ? 3 : 4;
constexpr int kTileWidth = 4;

// sums[i][j] += left(i) right(j).
template <int kColumns, class Left, class Right>
HWY_INLINE void AddOuterProduct(Left left, Right right, Vec (&sums)[kTileHeight][kColumns]) {
  Vec lefts[kTileHeight];
  DRIFTFIELD_UNROLL
  for (int i = 0; i < kTileHeight; ++i) lefts[i] = left(i);
  DRIFTFIELD_UNROLL
  for (int j = 0; j < kColumns; ++j) {
    const Vec value = right(j);
    DRIFTFIELD_UNROLL
    for (int i = 0; i < kTileHeight; ++i) sums[i][j] = hn::MulAdd(lefts[i], value, sums[i][j]);
  }
}

// Adds the dot products of columns of `a` from `p` and of `b` from `q`, over `count` rows.
template <int kColumns>
void AddDotTile(const MatrixView& a, Index p, const MatrixView& b, Index q, Index first,
                Index count, Matrix& out) {
  const double* left[kTileHeight];
  const double* right[kColumns];
  Vec sums[kTileHeight][kColumns];
  DRIFTFIELD_UNROLL
  for (int i = 0; i < kTileHeight; ++i) {
    left[i] = GetEntryAddress(a, first, std::min(p + i, a.cols() - 1));
    DRIFTFIELD_UNROLL
    for (int j = 0; j < kColumns; ++j) sums[i][j] = hn::Zero(kTag);
  }
  DRIFTFIELD_UNROLL
  for (int j = 0; j < kColumns; ++j) right[j] = GetEntryAddress(b, first, q + j);

  Index row = 0;
  for (; row + kLanes <= count; row += kLanes) {
    AddOuterProduct([&](int i) HWY_ATTR { return hn::LoadU(kTag, left[i] + row); },
                    [&](int j) HWY_ATTR { return hn::LoadU(kTag, right[j] + row); }, sums);
  }
  if (row < count) {
    AddOuterProduct([&](int i) HWY_ATTR { return LoadPartial(left[i] + row, count - row); },
                    [&](int j) HWY_ATTR { return LoadPartial(right[j] + row, count - row); }, sums);
  }
  DRIFTFIELD_UNROLL
  for (int i = 0; i < kTileHeight; ++i) {
    DRIFTFIELD_UNROLL
    for (int j = 0; j < kColumns; ++j) {
      if (p + i < a.cols()) out(p + i, q + j) += SumLanes(sums[i][j]);
    }
  }
}

void AddCrossProduct(const MatrixView& a, const MatrixView& b, bool lower_only, Matrix& out) {
  constexpr Index kRows = 512;  // A tile's columns stay in the first cache,
  constexpr Index kPanel = 96;  // and this many columns of `a` in the second.
  for (Index first = 0; first < a.rows(); first += kRows) {
    const Index count = std::min(kRows, a.rows() - first);
    for (Index panel = 0; panel < a.cols(); panel += kPanel) {
      for (Index q = 0; q < b.cols();) {
        const bool wide = q + kTileWidth <= b.cols();
        for (Index p = panel; p < std::min(panel + kPanel, a.cols()); p += kTileHeight) {
          if (lower_only && p + kTileHeight <= q) continue;
          (wide ? AddDotTile<kTileWidth> : AddDotTile<1>)(a, p, b, q, first, count, out);
        }
        q += wide ? kTileWidth : 1;
      }
    }
  }
}

constexpr Index kStripRows = kTileHeight * kLanes;

// Adds `strip` times the `depth` rows of `b` from `first` to the rows of `out` from `row`.
template <int kColumns>
void AddProductTile(const double* strip, Index depth, const MatrixView& b, Index first, Index q,
                    Index row, Matrix& out) {
  const Index count = out.rows() - row;
  Vec sums[kTileHeight][kColumns];
  DRIFTFIELD_UNROLL
  for (int j = 0; j < kColumns; ++j) {
    DRIFTFIELD_UNROLL
    for (int i = 0; i < kTileHeight; ++i) {
      sums[i][j] = first == 0 ? hn::Zero(kTag)
                              : LoadPartial(GetEntryAddress(out, row + i * kLanes, q + j),
                                            count - i * kLanes);
    }
  }
  for (Index k = 0; k < depth; ++k) {
    AddOuterProduct(
        [&](int i) HWY_ATTR { return hn::Load(kTag, strip + k * kStripRows + i * kLanes); },
        [&](int j) HWY_ATTR { return hn::Set(kTag, *GetEntryAddress(b, first + k, q + j)); }, sums);
  }
  DRIFTFIELD_UNROLL
  for (int j = 0; j < kColumns; ++j) {
    DRIFTFIELD_UNROLL
    for (int i = 0; i < kTileHeight; ++i) {
      StorePartial(sums[i][j], GetEntryAddress(out, row + i * kLanes, q + j), count - i * kLanes);
    }
  }
}

void ProductImpl(const MatrixView& a, const MatrixView& b, Matrix& out) {
  constexpr Index kDepth = 96;
  HWY_ALIGN double strip[kDepth * kStripRows];
  for (Index first = 0; first < a.cols(); first += kDepth) {
    const Index depth = std::min(kDepth, a.cols() - first);
    for (Index row = 0; row < a.rows(); row += kStripRows) {
      for (Index k = 0; k < depth; ++k) {
        DRIFTFIELD_UNROLL
        for (Index i = 0; i < kStripRows; i += kLanes) {
          hn::Store(LoadPartial(GetEntryAddress(a, row + i, first + k), a.rows() - row - i), kTag,
                    strip + k * kStripRows + i);
        }
      }
      Index q = 0;
      for (; q + kTileWidth <= b.cols(); q += kTileWidth) {
        AddProductTile<kTileWidth>(strip, depth, b, first, q, row, out);
      }
      for (; q < b.cols(); ++q) AddProductTile<1>(strip, depth, b, first, q, row, out);
    }
  }
}

}  // namespace
}  // namespace driftfield::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace driftfield {

HWY_EXPORT(AddCrossProduct);
HWY_EXPORT(ProductImpl);

Matrix MultiplyTransposed(MatrixView a, MatrixView b) {
  Matrix out = Matrix::Zero(a.cols(), b.cols());
  HWY_DYNAMIC_DISPATCH(AddCrossProduct)(a, b, /*lower_only=*/false, out);
  return out;
}

Matrix ComputeGram(MatrixView a) {
  Matrix out = Matrix::Zero(a.cols(), a.cols());
  HWY_DYNAMIC_DISPATCH(AddCrossProduct)(a, a, /*lower_only=*/true, out);
  for (Index j = 1; j < out.cols(); ++j) out.col(j).head(j) = out.row(j).head(j).transpose();
  return out;
}

Matrix Multiply(MatrixView a, MatrixView b) {
  if (a.cols() == 0) return Matrix::Zero(a.rows(), b.cols());
  Matrix out(a.rows(), b.cols());
  HWY_DYNAMIC_DISPATCH(ProductImpl)(a, b, out);
  return out;
}

}  // namespace driftfield
#endif
