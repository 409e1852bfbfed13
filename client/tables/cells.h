// Parses one cell: a number, a date, a time of day or a missing value.
#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace driftfield::tables {

std::string_view Trim(std::string_view text);
std::string ToLower(std::string_view text);

// Trimmed, with each kind of white space replaced by a space, and NUL and zero-width characters
// removed.
std::string NormalizeSpaces(std::string_view text);

// Empty, NaN, NA, a spreadsheet's error and the like.
bool IsMissing(std::string_view cell);

// A number whose decimal mark is `decimal`. It may have groups of thousands, a plus or a
// typographic minus, or Fortran's exponent. It may be infinite, but is never NaN.
std::optional<double> ParseNumber(std::string_view cell, char decimal = '.');

// A number with a currency sign or a unit, as in "-$1.50", "1,50 €" or "12.5mm".
struct AffixedNumber {
  std::string number;  // Valid with one of the decimal marks.
  std::string affix;
};

std::optional<AffixedNumber> SplitAffix(std::string_view cell);

// The number of an AffixedNumber, or else the cell.
std::string StripAffix(std::string_view cell);

// A number, a fraction or a multiple of pi: "0.5", "1/6", "-pi", "2pi", "2*pi".
std::optional<double> ParseQuantity(std::string_view text);

// "13:05:01.5" in seconds, or "13:05" in units of its last part. Also "1:05 PM", and durations as
// pandas writes them: "2 days 13:05:01.5".
std::optional<double> ParseTimeOfDay(std::string_view cell);

enum class DateOrder { kUnknown, kDayFirst, kMonthFirst, kYearFirst };

// Parses dates, with or without a time and an offset, as days since 1970 in UTC. It tries the
// format of the previous cell first.
class DateParser {
 public:
  // `order` resolves 01/02/2024 and 24/01/02; kUnknown accepts any order. `digits`, if not 0, is
  // the length of dates that are written as one number, such as 20240131.
  explicit DateParser(DateOrder order = DateOrder::kUnknown, int digits = 0)
      : order_(order), digits_(digits) {}

  std::optional<double> Parse(std::string_view cell);

 private:
  std::optional<double> ParseAs(const std::string& format, std::string_view cell) const;

  DateOrder order_;
  int digits_;
  std::string format_;
};

enum class CellKind { kEmpty, kNumber, kDate, kTimeOfDay, kText };

// Takes either decimal mark, and either order of day and month.
CellKind ClassifyCell(std::string_view cell, DateParser& dates);

}  // namespace driftfield::tables
