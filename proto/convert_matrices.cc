// The conversions of convert.h for matrices and vectors.
#include <fmt/core.h>

#include <algorithm>

#include "proto/convert.h"
#include "proto/field_conversion.h"

namespace driftfield::wire {

Eigen::Map<const Rows> ViewMatrix(const v1::Matrix& matrix, std::string_view field) {
  const auto is_valid_extent = [](std::int64_t extent) {
    return extent >= 0 && extent <= INT32_MAX;
  };
  if (!is_valid_extent(matrix.rows()) || !is_valid_extent(matrix.columns()) ||
      matrix.rows() * matrix.columns() != matrix.values_size()) {
    throw Error(ErrorCode::kInvalidArgument,
                fmt::format("{} has the shape {} x {} but holds {} values", field, matrix.rows(),
                            matrix.columns(), matrix.values_size()));
  }
  return {matrix.values().data(), matrix.rows(), matrix.columns()};
}

std::span<const double> ViewColumn(const v1::Matrix& matrix, std::string_view field) {
  const auto view = ViewMatrix(matrix, field);
  if (view.rows() > 0 && view.cols() != 1) {
    throw Error(ErrorCode::kInvalidArgument,
                fmt::format("{} has {} columns; it must have 1", field, view.cols()));
  }
  return {view.data(), static_cast<std::size_t>(view.size())};
}

void AppendRows(RowsView rows, v1::Matrix* out) {
  out->set_rows(out->rows() + rows.rows());
  out->set_columns(rows.cols());
  if (rows.size() == 0) return;
  double* values = GrowRepeated(out->mutable_values(), rows.size());
  if (rows.outerStride() == rows.cols()) {
    std::copy_n(rows.data(), rows.size(), values);
  } else {
    Eigen::Map<Rows>(values, rows.rows(), rows.cols()) = rows;
  }
}

void AppendColumn(std::span<const double> column, v1::Matrix* out) {
  AppendRows(Eigen::Map<const Rows>(column.data(), std::ssize(column), 1), out);
}

void ToProto(RowsView rows, v1::Matrix* out) {
  out->Clear();
  AppendRows(rows, out);
}

void ColumnToProto(std::span<const double> column, v1::Matrix* out) {
  out->Clear();
  AppendColumn(column, out);
}

Vector ToVector(const google::protobuf::RepeatedField<double>& values) {
  return Eigen::Map<const Vector>(values.data(), values.size());
}

}  // namespace driftfield::wire
