// Constructors for formatted errors, and the range of numbers that the library accepts.
#pragma once

#include <fmt/core.h>

#include <utility>

#include "driftfield/types.h"

namespace driftfield {

// Squares and products of numbers up to this size do not overflow.
constexpr double kMaxMagnitude = 1e100;

inline bool IsInPositiveRange(double value) {
  return value >= 1 / kMaxMagnitude && value <= kMaxMagnitude;
}

// True only if no value is NaN or exceeds kMaxMagnitude; it may be false for valid values. One
// contiguous pass is several times faster than a search.
inline bool IsL1NormInRange(const RowsView& values) {
  return values.outerStride() == values.cols() &&
         Eigen::Map<const Vector>(values.data(), values.size()).lpNorm<1>() <= kMaxMagnitude;
}

// A message names a parameter as `name` or `name=value`, in backquotes and never as a flag. Each
// client rewrites that in its own syntax.
template <ErrorCode kCode>
struct FormattedError : Error {
  template <class... Args>
  explicit FormattedError(fmt::format_string<Args...> format, Args&&... args)
      : Error(kCode, fmt::format(format, std::forward<Args>(args)...)) {}
};

using InvalidArgument = FormattedError<ErrorCode::kInvalidArgument>;
using FailedPrecondition = FormattedError<ErrorCode::kFailedPrecondition>;
using LimitExceeded = FormattedError<ErrorCode::kLimitExceeded>;
using DataLoss = FormattedError<ErrorCode::kDataLoss>;

}  // namespace driftfield
