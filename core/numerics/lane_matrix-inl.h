// Small matrices whose entries are SIMD vectors, for kernels that make many operations on one
// vector of a Batch's lanes. Where the shapes are constants, the compiler unrolls the loops and
// keeps the entries in registers. Like Highway's own headers, it is included once for each target.
#if defined(DRIFTFIELD_NUMERICS_LANE_MATRIX_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef DRIFTFIELD_NUMERICS_LANE_MATRIX_INL_H_
#undef DRIFTFIELD_NUMERICS_LANE_MATRIX_INL_H_
#else
#define DRIFTFIELD_NUMERICS_LANE_MATRIX_INL_H_
#endif

#include <hwy/aligned_allocator.h>

#include "core/numerics/batch.h"
#include "core/numerics/simd-inl.h"

// Every lambda in a kernel needs the target's attributes, and must be inlined for its shapes to be
// constants.
#define DRIFTFIELD_INLINE_LAMBDA HWY_ATTR __attribute__((always_inline))

HWY_BEFORE_NAMESPACE();
namespace driftfield::HWY_NAMESPACE {

static_assert(kLaneMultiple % kLanes == 0);

constexpr bool kHasVectors = HWY_TARGET != HWY_SCALAR && HWY_TARGET != HWY_EMU128;

// A view of a LaneWorkspace's storage.
struct LaneMatrix {
  Vec* entries;
  Index rows;
  Index columns;
  Index row_stride;
  Index column_stride;

  HWY_INLINE Vec& operator()(Index i, Index j = 0) const {
    return entries[i * row_stride + j * column_stride];
  }
  HWY_INLINE LaneMatrix Transpose() const {
    return {entries, columns, rows, column_stride, row_stride};
  }
  HWY_INLINE LaneMatrix Slice(Index row, Index column, Index row_count, Index column_count) const {
    return {&(*this)(row, column), row_count, column_count, row_stride, column_stride};
  }
};

// Reads and writes one vector of lanes of dense batches, and holds the matrices made from them.
class LaneWorkspace {
 public:
  HWY_INLINE LaneWorkspace(Vec* storage, Index lane, Index lane_count)
      : next_(storage), lane_(lane), lane_count_(lane_count) {}

  // `entry` counts the entries of a batch in column-major order.
  HWY_INLINE Vec Read(const double* batch, Index entry = 0) const {
    return hn::LoadU(kTag, batch + entry * lane_count_ + lane_);
  }
  HWY_INLINE void Write(Vec value, double* batch, Index entry = 0) const {
    hn::StoreU(value, kTag, batch + entry * lane_count_ + lane_);
  }

  // The matrix whose entries are `compute_entry(i, j)`.
  template <class Function>
  HWY_INLINE LaneMatrix Generate(Index rows, Index columns, const Function& compute_entry) {
    const LaneMatrix matrix{next_, rows, columns, 1, rows};
    next_ += rows * columns;
    for (Index j = 0; j < columns; ++j) {
      for (Index i = 0; i < rows; ++i) matrix(i, j) = compute_entry(i, j);
    }
    return matrix;
  }

  HWY_INLINE LaneMatrix Load(const double* batch, Index rows, Index columns = 1) {
    return Generate(rows, columns, [&](Index i, Index j) DRIFTFIELD_INLINE_LAMBDA {
      return Read(batch, i + j * rows);
    });
  }

  HWY_INLINE void Store(const LaneMatrix& matrix, double* batch) const {
    for (Index j = 0; j < matrix.columns; ++j) {
      for (Index i = 0; i < matrix.rows; ++i) Write(matrix(i, j), batch, i + j * matrix.rows);
    }
  }

  HWY_INLINE LaneMatrix Multiply(const LaneMatrix& a, const LaneMatrix& b);

 private:
  Vec* next_;
  Index lane_;
  Index lane_count_;
};

// Entry (i, j) of a b.
HWY_INLINE Vec ComputeProductEntry(const LaneMatrix& a, const LaneMatrix& b, Index i, Index j) {
  Vec sum = a(i, 0) * b(0, j);
  for (Index k = 1; k < a.columns; ++k) sum = hn::MulAdd(a(i, k), b(k, j), sum);
  return sum;
}

HWY_INLINE LaneMatrix LaneWorkspace::Multiply(const LaneMatrix& a, const LaneMatrix& b) {
  return Generate(a.rows, b.columns, [&](Index i, Index j) DRIFTFIELD_INLINE_LAMBDA {
    return ComputeProductEntry(a, b, i, j);
  });
}

// Runs kernels on each vector of `lane_count` lanes. A kernel may generate up to kMaxMatrixCount
// matrices of `size` x `size`. kSize is that size if it is a constant, and otherwise 0.
template <Index kSize>
class LaneLoop {
 public:
  static constexpr Index kMaxMatrixCount = 24;

  LaneLoop(Index lane_count, Index size) : lane_count_(lane_count) {
    if constexpr (kSize == 0)
      heap_storage_ = hwy::AllocateAligned<Vec>(kMaxMatrixCount * size * size);
  }

  template <class Kernel>
  HWY_INLINE void Run(const Kernel& kernel) {
    const Index lane_count = lane_count_;
    for (Index lane = 0; lane < lane_count; lane += kLanes) {
      Vec stack_storage[kMaxMatrixCount * kSize * kSize + 1];
      LaneWorkspace workspace(kSize > 0 ? stack_storage : heap_storage_.get(), lane, lane_count);
      kernel(workspace);
    }
  }

 private:
  Index lane_count_;
  hwy::AlignedFreeUniquePtr<Vec[]> heap_storage_;
};

// Replaces the lower triangle of a symmetric matrix by its Cholesky factor, and the rest by zeros.
// A pivot under `min_pivots[j]` is raised to it, so the matrix may be singular.
HWY_INLINE void FactorCholesky(const LaneMatrix& matrix, const double* min_pivots) {
  for (Index j = 0; j < matrix.rows; ++j) {
    for (Index i = j; i < matrix.rows; ++i) {
      Vec rest = matrix(i, j);
      for (Index k = 0; k < j; ++k) rest = hn::NegMulAdd(matrix(i, k), matrix(j, k), rest);
      matrix(j, i) = Splat(0);
      matrix(i, j) = i == j ? hn::Sqrt(hn::Max(rest, Splat(min_pivots[j]))) : rest / matrix(j, j);
    }
  }
}

// matrix <- matrix lower^-1.
HWY_INLINE void DivideByLowerTriangular(const LaneMatrix& lower, const LaneMatrix& matrix) {
  for (Index j = lower.rows - 1; j >= 0; --j) {
    const Vec inverse = Splat(1) / lower(j, j);
    for (Index i = 0; i < matrix.rows; ++i) {
      Vec rest = matrix(i, j);
      for (Index k = j + 1; k < lower.rows; ++k)
        rest = hn::NegMulAdd(matrix(i, k), lower(k, j), rest);
      matrix(i, j) = rest * inverse;
    }
  }
}

}  // namespace driftfield::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
