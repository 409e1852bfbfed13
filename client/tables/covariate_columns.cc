#include "client/tables/covariate_columns.h"

#include <fmt/core.h>

#include <algorithm>
#include <optional>
#include <utility>

#include "client/tables/text.h"

namespace driftfield::tables {
namespace {

// The year is the mean Gregorian one, so that a season keeps its phase over the centuries.
std::optional<double> FindSecondsInUnit(const std::string& unit) {
  constexpr double kYear = 365.2425 * 86400;
  constexpr std::pair<std::string_view, double> kUnits[] = {
      {"s sec second seconds", 1}, {"min minute minutes", 60}, {"h hr hour hours", 3600},
      {"d day days", 86400},       {"week weeks", 7 * 86400},  {"month months", kYear / 12},
      {"yr year years", kYear}};
  for (const auto& [names, seconds] : kUnits) {
    if (IsOneOf(ToLower(Trim(unit)), names)) return seconds;
  }
  return std::nullopt;
}

// A time that is not its column's values gets a name of its own, since equations show it.
std::string ChooseTimeName(const Table& table, const Roles& roles, const TrackOptions& options) {
  if (roles.time_kind == TimeColumnKind::kTimes && roles.time_fields.empty() &&
      options.time_scale == 1 && !options.backward) {
    return roles.time_name;
  }
  std::string name = "t";
  while (std::ranges::any_of(roles.selection.values,
                             [&](int index) { return table.columns[index].name == name; })) {
    name += '_';
  }
  return name;
}

}  // namespace

double ParseSeason(const std::string& text, const std::string& time_unit, double time_scale) {
  const std::optional<double> seconds = FindSecondsInUnit(text);
  if (!seconds) {
    const std::optional<double> period = ParseQuantity(text);
    if (period && *period > 0) return *period;
    ThrowInvalidArgument(fmt::format("{} takes a positive period, or year, week or day, not {}",
                                     FormatOption("season"), QuoteText(text)));
  }
  const std::optional<double> seconds_per_unit = FindSecondsInUnit(time_unit);
  if (!seconds_per_unit) {
    ThrowInvalidArgument(fmt::format(
        "{} needs a column of dates in {}, or a unit such as {}. Otherwise give the period as a "
        "number, in the unit of the times.",
        FormatOption("season", text), FormatOption("time"), FormatOption("time_unit", "day")));
  }
  return *seconds / *seconds_per_unit * time_scale;
}

std::vector<Covariate> ListCovariates(const Table& table, const Roles& roles,
                                      const TrackOptions& options) {
  std::vector<Covariate> covariates;
  for (const int index : roles.covariate_columns) {
    const Column& column = table.columns[index];
    covariates.push_back({column.name, CovariateSource::kColumn, column.period});
  }
  const std::string time_name = ChooseTimeName(table, roles, options);
  const bool has_own_unit = roles.time_kind == TimeColumnKind::kTimes && !roles.time_unit.empty();
  for (const std::string& season : options.seasons) {
    covariates.push_back({time_name, CovariateSource::kTime,
                          has_own_unit ? ParseSeason(season, roles.time_unit, options.time_scale)
                                       : ParseSeason(season, options.time_unit, 1)});
  }
  if (options.trend) covariates.push_back({time_name, CovariateSource::kTime});
  return covariates;
}

}  // namespace driftfield::tables
