// A time that is spread over several columns, such as year, month and day, or written as HHMM.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "client/tables/table.h"

namespace driftfield::tables {

// kDay is the day of the month or, if there is no month, of the year. kDate is days since 1970.
enum class TimeUnit { kYear, kMonth, kDate, kDay, kHhmmss, kHhmm, kHour, kMinute, kSecond };

struct TimeField {
  int column;
  TimeUnit unit;
};

// The fields of `columns`, which the user listed: by type or name, or else in descending order from
// the year. Throws if they do not form a time.
std::vector<TimeField> IdentifyTimeFields(const Table& table, const std::vector<int>& columns);

// `first_column` and, while the last field repeats from row to row, the next finer one that is not
// `used`. One field is returned only for HHMM or HHMMSS. Otherwise empty: the column is the time.
std::vector<TimeField> DetectTimeFields(const Table& table, int first_column,
                                        const std::vector<bool>& used);

// Seconds since 1970, or since 0 if the fields have no date. `values` has one for each field. NaN
// if one is missing, and nullopt if they are out of range, as 30 February is.
std::optional<double> ComposeTime(std::span<const TimeField> fields,
                                  std::span<const double> values);

}  // namespace driftfield::tables
