#include "client/tables/time_fields.h"

#include <absl/time/civil_time.h>
#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <map>

#include "client/tables/column_rules.h"
#include "client/tables/text.h"

namespace driftfield::tables {
namespace {

using enum TimeUnit;

// The units that can follow `unit`, the usual one first.
std::vector<TimeUnit> GetFinerUnits(TimeUnit unit) {
  if (unit == kYear) return {kMonth, kDay};
  if (unit == kMonth) return {kDay};
  if (unit == kDate || unit == kDay) return {kHhmm, kHhmmss, kHour, kMinute, kSecond};
  if (unit == kHour) return {kMinute};
  if (unit == kMinute || unit == kHhmm) return {kSecond};
  return {};
}

// 1305 in minutes, or 130501 in seconds.
std::optional<double> DecodeClockDigits(double value, TimeUnit unit) {
  const double high = std::floor(value / 100), low = value - 100 * high;
  if (value < 0 || low >= 60 || (unit == kHhmm && value > 2400)) return std::nullopt;
  const auto total = unit == kHhmm ? high : DecodeClockDigits(high, kHhmm);
  return total ? std::optional(60 * *total + low) : std::nullopt;
}

// Whether the sample is valid in `unit`, and exceeds what an hour can be.
bool HasClockDigits(const Column& column, TimeUnit unit) {
  const auto& sample = column.sample;
  return !sample.empty() && std::ranges::max(sample) > 24 && AreIntegers(sample) &&
         std::ranges::all_of(sample,
                             [&](double x) { return DecodeClockDigits(x, unit).has_value(); });
}

// Whether most carries into the hundreds are a median step plus 40, as from 1259 to 1300.
bool CarriesAtSixty(std::span<const double> values) {
  const double median_step = ComputeMedianStep(values);
  int carry_count = 0, match_count = 0;
  for (std::size_t i = 1; i < values.size(); ++i) {
    if (std::floor(values[i] / 100) == std::floor(values[i - 1] / 100)) continue;
    ++carry_count;
    match_count += std::abs(values[i] - values[i - 1]) == median_step + 40;
  }
  return match_count >= 2 && 2 * match_count > carry_count;
}

// For a column with no name: whether it has the range of `unit`, and counts as a calendar does.
bool HasCalendarValues(const Column& column, TimeUnit unit) {
  static const std::map<TimeUnit, std::pair<double, double>> kRanges = {{kYear, {1600, 2300}},
                                                                        {kMonth, {1, 12}},
                                                                        {kDay, {1, 366}},
                                                                        {kHour, {0, 24}},
                                                                        {kMinute, {0, 59}}};
  std::vector<double> values = column.sample;
  if (column.has_name || values.empty() || !AreIntegers(values) || !kRanges.contains(unit))
    return false;
  const auto [min_value, max_value] = std::ranges::minmax(values);
  if (min_value < kRanges.at(unit).first || max_value > kRanges.at(unit).second) return false;
  values.erase(std::unique(values.begin(), values.end()), values.end());
  return values.size() < 9 ? column.is_categorical : IsCounter(values);
}

bool MatchesUnit(const Column& column, TimeUnit unit) {
  if (column.kind == CellKind::kDate) return unit == kDate;
  if (column.kind == CellKind::kTimeOfDay)
    return unit == (column.unit.starts_with("minute") ? kMinute : kSecond);
  if (column.kind != CellKind::kNumber) return false;
  const std::string name = NormalizeName(column);
  const bool may_be_clock = IsOneOf(name, "time hour hr hourminute utc");
  switch (unit) {
    case kYear:
      return IsOneOf(name, "year yr yyyy yy");
    case kMonth:
      return IsOneOf(name, "month mon mo mm");
    case kDay:
      return IsOneOf(name, "day dy dd da doy dayofyear jday julianday");
    case kHhmm:
      return IsOneOf(name, "hhmm hrmn") || (may_be_clock && HasClockDigits(column, kHhmm));
    case kHhmmss:
      return name == "hhmmss" ||
             (may_be_clock && !HasClockDigits(column, kHhmm) && HasClockDigits(column, kHhmmss));
    case kHour:
      return IsOneOf(name, "hour hr hh") && !HasClockDigits(column, kHhmm) &&
             !HasClockDigits(column, kHhmmss);
    case kMinute:
      return IsOneOf(name, "minute min mn mi mm");
    case kSecond:
      return IsOneOf(name, "second sec ss");
    default:
      return false;
  }
}

std::optional<TimeUnit> FindUnit(const Column& column, const std::vector<TimeUnit>& units) {
  const auto unit = std::ranges::find_if(units, [&](TimeUnit u) { return MatchesUnit(column, u); });
  return unit == units.end() ? std::nullopt : std::optional(*unit);
}

// The first column that is not `used` and continues `last`.
std::optional<TimeField> FindNextField(const Table& table, TimeField last,
                                       const std::vector<bool>& used) {
  for (const TimeUnit unit : GetFinerUnits(last.unit)) {
    for (int i = 0; i < std::ssize(table.columns); ++i) {
      const Column& column = table.columns[i];
      // Right after a day, "min" is a minimum. Text such as 13:05 can follow only a day.
      const bool skips_hour = last.unit <= kDay && unit >= kMinute;
      if (used[i] || skips_hour != (column.kind == CellKind::kTimeOfDay)) continue;
      if (MatchesUnit(column, unit) || (i == last.column + 1 && HasCalendarValues(column, unit)))
        return TimeField{i, unit};
    }
  }
  return std::nullopt;
}

}  // namespace

std::vector<TimeField> IdentifyTimeFields(const Table& table, const std::vector<int>& columns) {
  std::vector<TimeField> fields;
  for (const int index : columns) {
    const Column& column = table.columns[index];
    const auto expected = fields.empty() ? std::vector{kYear} : GetFinerUnits(fields.back().unit);
    auto unit = FindUnit(column, expected);
    if (!unit)
      unit =
          FindUnit(column, {kYear, kMonth, kDate, kDay, kHhmm, kHhmmss, kHour, kMinute, kSecond});
    if (!unit && column.kind == CellKind::kNumber && !expected.empty()) {
      unit = expected[0];
      if (unit == kHhmm && !HasClockDigits(column, kHhmm))
        unit = HasClockDigits(column, kHhmmss) ? kHhmmss : kHour;
    }
    if (!unit || std::ranges::count(fields, *unit, &TimeField::unit) > 0) {
      ThrowInvalidArgument(
          fmt::format("{}: column {} is not a further part of the time. {} takes one column, or "
                      "numeric parts in the order year, month, day, hour, minute, second.",
                      table.file, QuoteText(column.name), FormatOption("time")));
    }
    fields.push_back({index, *unit});
  }
  return fields;
}

std::vector<TimeField> DetectTimeFields(const Table& table, int first_column,
                                        const std::vector<bool>& used) {
  const Column& first = table.columns[first_column];
  const std::string name = NormalizeName(first);
  if (IsOneOf(name, "hhmm hrmn hhmmss") && first.kind == CellKind::kNumber) {
    return {{first_column, name == "hhmmss" ? kHhmmss : kHhmm}};
  }
  for (const TimeUnit unit : {kHhmm, kHhmmss}) {
    if (first.kind == CellKind::kNumber && HasClockDigits(first, unit) &&
        CarriesAtSixty(first.sample))
      return {{first_column, unit}};
  }
  const auto unit = HasCalendarValues(first, kYear) ? kYear : FindUnit(first, {kYear, kDate, kDay});
  if (!unit) return {};
  std::vector<TimeField> fields = {{first_column, *unit}};
  std::vector<bool> is_taken = used;
  for (;;) {  // Each iteration takes a finer unit.
    is_taken[fields.back().column] = true;
    const auto next = FindNextField(table, fields.back(), is_taken);
    if (!next) break;
    const auto& sample = table.columns[fields.back().column].sample;
    const bool is_fixed_minute =
        next->unit >= kMinute && ComputeMedianStep(table.columns[next->column].sample) == 0;
    if (std::ranges::adjacent_find(sample) == sample.end() && !is_fixed_minute) break;
    fields.push_back(*next);
  }
  if (fields.size() == 1) fields.clear();
  return fields;
}

std::optional<double> ComposeTime(std::span<const TimeField> fields,
                                  std::span<const double> values) {
  double year = 1970, month = 1, day = 1, seconds = 0;
  bool has_month = false;
  if (std::ranges::any_of(values, [](double x) { return std::isnan(x); })) return NAN;
  for (std::size_t i = 0; i < fields.size(); ++i) {
    const double value = values[i];
    switch (const TimeUnit unit = fields[i].unit) {
      case kYear:
        year = value;
        break;
      case kMonth:
        month = value;
        has_month = true;
        break;
      case kDay:
        day = value;
        break;
      case kHhmm:
      case kHhmmss:
        seconds += DecodeClockDigits(value, unit).value_or(NAN) * (unit == kHhmm ? 60 : 1);
        break;
      default:
        seconds += value * (unit == kDate     ? 86400
                            : unit == kHour   ? 3600
                            : unit == kMinute ? 60
                                              : 1);
    }
  }
  const double year_month[] = {year, month};
  if (std::isnan(seconds) || !AreIntegers(year_month) || std::abs(year) > 1e6 || month < 1 ||
      month > 12)
    return std::nullopt;
  const absl::CivilMonth civil_month(static_cast<int>(year), static_cast<int>(month));
  const absl::CivilDay first_day(civil_month);
  const auto month_length = absl::CivilDay(civil_month + 1) - first_day;
  if (has_month && (day < 1 || day >= month_length + 1.0)) return std::nullopt;
  return (first_day - absl::CivilDay(1970) + day - 1) * 86400 + seconds;
}

}  // namespace driftfield::tables
