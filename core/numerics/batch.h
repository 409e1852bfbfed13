// Many small matrices of one shape, one in each lane, stored so that vector instructions work on
// the same entry of several lanes at once.
#pragma once

#include "driftfield/types.h"

namespace driftfield {

// Lane counts are multiples of the widest vector, so that kernels need no tail.
constexpr Index kLaneMultiple = 8;

// A view. Entry (i, j) of all lanes is contiguous, and starts at
// data + (i row_stride + j column_stride) lane_count.
struct Batch {
  double* data = nullptr;
  Index lane_count = 0;
  Index rows = 0;
  Index columns = 0;
  Index row_stride = 1;
  Index column_stride = 0;

  Eigen::Map<Eigen::ArrayXd> operator()(Index i, Index j = 0) const {
    return {data + (i * row_stride + j * column_stride) * lane_count, lane_count};
  }

  Batch Transpose() const { return {data, lane_count, columns, rows, column_stride, row_stride}; }

  Batch Slice(Index row, Index column, Index row_count, Index column_count) const {
    return {(*this)(row, column).data(),
            lane_count,
            row_count,
            column_count,
            row_stride,
            column_stride};
  }
  Batch SliceRows(Index row, Index count) const { return Slice(row, 0, count, columns); }
  Batch SliceColumns(Index column, Index count) const { return Slice(0, column, rows, count); }

  // These two need a view without holes. The matrix has one row a lane.
  Batch Flatten() const { return {data, lane_count, rows * columns, 1, 1, rows * columns}; }
  Eigen::Map<Matrix> AsMatrix() const { return {data, lane_count, rows * columns}; }
};

// Storage for a sequence of batches of one shape.
class BatchArray {
 public:
  BatchArray() = default;
  BatchArray(Index lane_count, Index rows, Index columns, Index size = 1)
      : storage_(lane_count, rows * columns * size), rows_(rows), columns_(columns) {}

  // Like a pointer, a view does not inherit constness.
  Batch operator[](Index index) const {
    return {const_cast<double*>(storage_.data()) + index * rows_ * columns_ * storage_.rows(),
            storage_.rows(),
            rows_,
            columns_,
            1,
            rows_};
  }
  Batch operator*() const { return (*this)[0]; }

  // One row a lane, and the batches side by side.
  Matrix& storage() { return storage_; }
  const Matrix& storage() const { return storage_; }

 private:
  Matrix storage_;
  Index rows_ = 0;
  Index columns_ = 0;
};

// out = a b, out += a b and out -= a b, in each lane. `out` may alias `a` only if `b` is 1 x 1.
void AssignProduct(const Batch& a, const Batch& b, const Batch& out);
void AddProduct(const Batch& a, const Batch& b, const Batch& out);
void SubtractProduct(const Batch& a, const Batch& b, const Batch& out);

}  // namespace driftfield
