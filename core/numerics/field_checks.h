// Checks on the fields of a nested struct. A failure names the field's path, its value and the
// expected value, as in "units[0].drift.splines[1].spacing = -1, expected a positive number".
#pragma once

#include <cfloat>
#include <exception>
#include <span>
#include <string>
#include <string_view>

#include "driftfield/types.h"

namespace driftfield {

// The path grows as the exception propagates, so checks that pass build no strings.
class FieldError : public std::exception {
 public:
  // An empty `name` is the value being checked itself.
  FieldError(std::string_view name, std::string_view value, std::string_view expected);

  void PrependMember(std::string_view name);
  void PrependIndex(Index index);

  const char* what() const noexcept override { return message_.c_str(); }

 private:
  std::string message_;
};

// The closed interval [min, max].
struct ValueRange {
  double min;
  double max;
  const char* description = nullptr;  // Replaces the bounds in messages.
};

constexpr ValueRange kFinite{-DBL_MAX, DBL_MAX, "a finite number"};
constexpr ValueRange kPositive{DBL_MIN, DBL_MAX, "a positive finite number"};
constexpr ValueRange kNonNegative{0, DBL_MAX, "a non-negative finite number"};
constexpr ValueRange kCount{0, 0x1p56, "a count from 0 to 2^56"};

constexpr ValueRange MakeIntegerRange(Index min, Index max) {
  return {static_cast<double>(min), static_cast<double>(max)};
}
constexpr ValueRange MakeIndexRange(Index size) { return MakeIntegerRange(0, size - 1); }

// Each of these throws FieldError.
void CheckValue(std::string_view name, double value, const ValueRange& range);
void CheckValues(std::string_view name, std::span<const double> values, const ValueRange& range);
void CheckValues(std::string_view name, std::span<const int> values, const ValueRange& range);
void CheckSize(std::string_view name, Index size, Index min_size, Index max_size);
void CheckMatrix(std::string_view name, const Matrix& values, Index row_count, Index column_count,
                 const ValueRange& range = kFinite);
void CheckVector(std::string_view name, const Vector& values, Index size,
                 const ValueRange& range = kFinite);

inline void CheckSize(std::string_view name, Index size, Index expected_size) {
  CheckSize(name, size, expected_size, expected_size);
}

// Calls check(), whose errors are relative to the member `name`.
template <class Check>
void CheckMember(std::string_view name, const Check& check) {
  try {
    check();
  } catch (FieldError& error) {
    error.PrependMember(name);
    throw;
  }
}

// Calls check(list[i], i) for each i, whose errors are relative to name[i].
template <class List, class Check>
void CheckElements(std::string_view name, const List& list, const Check& check) {
  Index index = 0;
  try {
    for (const auto& element : list) {
      check(element, index);
      ++index;
    }
  } catch (FieldError& error) {
    error.PrependIndex(index);
    error.PrependMember(name);
    throw;
  }
}

}  // namespace driftfield
