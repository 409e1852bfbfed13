#include "core/numerics/field_checks.h"

#include <fmt/core.h>

namespace driftfield {
namespace {

bool IsInValueRange(double value, const ValueRange& range) {
  return value >= range.min && value <= range.max;
}

std::string DescribeValueRange(const ValueRange& range) {
  if (range.description != nullptr) return range.description;
  if (range.min == range.max) return fmt::format("{}", range.min);
  return fmt::format("a value in [{}, {}]", range.min, range.max);
}

}  // namespace

FieldError::FieldError(std::string_view name, std::string_view value, std::string_view expected)
    : message_(fmt::format("{} = {}, expected {}", name, value, expected)) {}

void FieldError::PrependMember(std::string_view name) {
  const bool starts_with_member = !message_.starts_with('[') && !message_.starts_with(' ');
  if (!name.empty())
    message_ = fmt::format("{}{}{}", name, starts_with_member ? "." : "", message_);
}

void FieldError::PrependIndex(Index index) { PrependMember(fmt::format("[{}]", index)); }

void CheckValue(std::string_view name, double value, const ValueRange& range) {
  if (IsInValueRange(value, range)) return;
  throw FieldError(name, fmt::format("{}", value), DescribeValueRange(range));
}

void CheckValues(std::string_view name, std::span<const double> values, const ValueRange& range) {
  CheckElements(name, values, [&](double value, Index) {
    if (!IsInValueRange(value, range)) CheckValue("", value, range);
  });
}

void CheckValues(std::string_view name, std::span<const int> values, const ValueRange& range) {
  CheckElements(name, values, [&](int value, Index) { CheckValue("", value, range); });
}

void CheckSize(std::string_view name, Index size, Index min_size, Index max_size) {
  if (size >= min_size && size <= max_size) return;
  CheckMember(name, [&] {
    CheckValue("size", static_cast<double>(size), MakeIntegerRange(min_size, max_size));
  });
}

void CheckMatrix(std::string_view name, const Matrix& values, Index row_count, Index column_count,
                 const ValueRange& range) {
  if (values.rows() != row_count || values.cols() != column_count) {
    throw FieldError(fmt::format("{}.shape", name),
                     fmt::format("{} x {}", values.rows(), values.cols()),
                     fmt::format("{} x {}", row_count, column_count));
  }
  for (Index i = 0; i < values.size(); ++i) {
    if (IsInValueRange(values(i), range)) continue;
    CheckValue(fmt::format("{}[{}, {}]", name, i % row_count, i / row_count), values(i), range);
  }
}

void CheckVector(std::string_view name, const Vector& values, Index size, const ValueRange& range) {
  CheckSize(name, values.size(), size);
  CheckValues(name, std::span(values.data(), values.size()), range);
}

}  // namespace driftfield
