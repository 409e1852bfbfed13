#include "client/tables/columns.h"

#include <absl/strings/str_join.h>
#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <map>

#include "client/tables/text.h"
#include "client/tables/time_columns.h"

namespace driftfield::tables {
namespace {

std::vector<std::string> GetColumnNames(const Table& table, const std::vector<int>& indexes) {
  std::vector<std::string> names;
  for (const int index : indexes) names.push_back(table.columns[index].name);
  return names;
}

std::vector<int> SelectDefaultCoordinates(Table& table, const std::vector<bool>& used) {
  std::vector<int> values = FindTrackerColumns(table).positions;
  std::erase_if(values, [&](int index) { return used[index]; });
  if (!values.empty()) {
    table.AddNotice(fmt::format("this is a tracker's table, so the coordinates are {}",
                                FormatList(GetColumnNames(table, values))));
    return values;
  }
  std::map<std::string_view, std::vector<int>> excluded;
  for (int i = 0; i < std::ssize(table.columns); ++i) {
    if (used[i]) continue;
    const std::string_view reason = GetExclusionReason(table.columns[i]);
    (reason.empty() ? values : excluded[reason]).push_back(i);
  }
  std::vector<std::string> descriptions;
  for (const auto& [reason, indexes] : excluded) {
    descriptions.push_back(
        fmt::format("{} ({})", FormatList(GetColumnNames(table, indexes)), reason));
    table.AddNotice(fmt::format("excluded {}; {} chooses the coordinates", descriptions.back(),
                                FormatOption("columns")));
  }
  if (values.empty()) {
    ThrowInvalidArgument(fmt::format(
        "{}: none of the columns ({}) looks like a coordinate{}{}. Name them with {}.", table.file,
        FormatList(table.names()), descriptions.empty() ? "" : ": excluded ",
        absl::StrJoin(descriptions, ", "), FormatOption("columns")));
  }
  return values;
}

// The column whose name identifies it as the track label, or -1.
int FindTrackColumn(Table& table, const std::vector<bool>& used) {
  const int best = FindBestColumn(used, [&](int index) {
    const int score = ScoreTrackColumn(table.columns[index]);
    if (score == 0 || table.columns[index].kind != CellKind::kEmpty) return score;
    // Trackers may write all unlinked detections first.
    const auto has_label = [](const Block& block) { return !block.track_names.empty(); };
    return !table.is_live && HasBlock(table, {.track = index}, has_label) ? score : 0;
  });
  if (best >= 0) {
    table.AddNotice(fmt::format("column {} is the track label; {} chooses another",
                                QuoteText(table.columns[best].name), FormatOption("track")));
  }
  return best;
}

// Without a time column, nothing else marks the boundary between two tracks.
void SuggestTrackColumn(Table& table) {
  for (const Column& column : table.columns) {
    const bool is_label = column.kind == CellKind::kText || NormalizeName(column) == "label";
    if (!is_label || !column.is_categorical || NormalizeName(column) == "month") continue;
    table.AddNotice(fmt::format("all rows are read as one track; if {} is the track label, add {}",
                                QuoteText(column.name), FormatOption("track", column.name)));
    return;
  }
}

// Climate archives write a row for each year: the year, then January to December.
bool IsYearByMonthGrid(const Table& table) {
  constexpr std::string_view kMonths[] = {"jan", "feb", "mar", "apr", "may", "jun",
                                          "jul", "aug", "sep", "oct", "nov", "dec"};
  const std::vector<double>& years = table.columns[0].sample;
  if (table.columns.size() < 13 || years.empty() || !AreIntegers(years) ||
      ComputeMedianStep(years) != 1)
    return false;
  bool has_names = true, has_numbers = true;
  for (int month = 1; month <= 12; ++month) {
    const std::string name = NormalizeName(table.columns[month]);
    has_names &= name.starts_with(kMonths[month - 1]);
    has_numbers &= !table.has_header() || ParseNumber(name) == month;
  }
  const auto [min_year, max_year] = std::ranges::minmax(years);
  return has_names ||
         (has_numbers && table.columns.size() == 13 && min_year >= 1600 && max_year <= 2300);
}

Roles ChooseMonthRoles(Table& table, const TrackOptions& options) {
  table.AddNotice(
      fmt::format("each row is read as the twelve months of a year, in one track; {} reads columns "
                  "as coordinates",
                  FormatOption("columns")));
  const bool has_fixed_step = options.time.empty();
  return {.selection = {.time = 0, .values = {1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12}},
          .value_layout = ValueLayout::kMonths,
          .time_kind = has_fixed_step ? TimeColumnKind::kTimestamps : TimeColumnKind::kTimes,
          .time_name = table.columns[0].name,
          .time_unit = "year",
          .median_step = has_fixed_step ? 1.0 / 12 : 0};
}

[[noreturn]] void ThrowMissingTime(const Table& table) {
  std::string hint;
  if (!table.declared_step.empty()) {
    hint =
        fmt::format(" A comment in the file suggests {}.", FormatOption("dt", table.declared_step));
  } else if (const std::string time = SuggestTime(table); !time.empty()) {
    hint = fmt::format(" Did you mean {}?", FormatOption("time", time));
  }
  ThrowInvalidArgument(fmt::format("{}: no time is given. Add {} for evenly spaced rows, or {}.{}",
                                   table.file, FormatOption("dt", "STEP"),
                                   FormatOption("time", "COLUMN"), hint));
}

Roles ChooseWideRoles(Table& table, const TrackOptions& options) {
  if (options.track_per_column) {
    ThrowInvalidArgument(
        fmt::format("{} excludes {}", FormatOption("wide"), FormatOption("track_per_column")));
  }
  if (!options.time.empty() || !options.columns.empty()) {
    ThrowInvalidArgument(fmt::format(
        "with {} each row is one track of one coordinate, so it takes {}, and neither {} nor {}",
        FormatOption("wide"), FormatOption("dt"), FormatOption("time"), FormatOption("columns")));
  }
  int first = options.track.empty() ? 0 : ColumnFinder(table).Find(options.track) + 1;
  const auto is_label = [&](const Column& column) {
    return column.kind != CellKind::kEmpty && !GetExclusionReason(column).empty();
  };
  while (first + 1 < std::ssize(table.columns) && is_label(table.columns[first])) {
    table.AddNotice(fmt::format("excluded column {} ({})", first + 1,
                                GetExclusionReason(table.columns[first])));
    ++first;
  }
  return {.selection = {.wide_from = first}};
}

void ApplyCoordinateOrder(const Table& table, const std::vector<std::string>& order,
                          std::vector<int>& values) {
  if (order.size() != values.size()) return;
  std::map<std::string, int> indexes;
  for (const int index : values) indexes[ToLower(table.columns[index].name)] = index;
  std::vector<int> ordered;
  for (const std::string& name : order) {
    const auto index = indexes.extract(ToLower(name));
    if (!index) return;
    ordered.push_back(index.mapped());
  }
  values = ordered;
}

}  // namespace

bool HasBlock(Table& table, const Selection& selection,
              const std::function<bool(Block&)>& predicate) {
  struct Found {};
  try {
    table.Read(selection, [&](Block& block) {
      if (predicate(block)) throw Found();
    });
  } catch (const Found&) {
    return true;
  }
  return false;
}

Roles ChooseRoles(Table& table, const TrackOptions& options) {
  if (options.step == 0 && options.time.empty()) ThrowMissingTime(table);
  const bool has_other_values = !options.error_columns.empty() || !options.covariates.empty();
  if (has_other_values && (options.wide || options.track_per_column)) {
    ThrowInvalidArgument(
        fmt::format("{} excludes {}",
                    FormatOption(options.covariates.empty() ? "measurement_error" : "covariates"),
                    FormatOption(options.wide ? "wide" : "track_per_column")));
  }
  if (options.wide && !options.label.empty()) {
    ThrowInvalidArgument(fmt::format("{} excludes a column of labels", FormatOption("wide")));
  }
  if (options.wide) return ChooseWideRoles(table, options);

  const ColumnFinder finder(table);
  std::vector<bool> used(table.columns.size());
  const auto take = [&](const std::string& name) {
    const int index = finder.Find(name);
    if (used[index]) {
      ThrowInvalidArgument(fmt::format(
          "column {} is given twice among {}, {}{} and {}", QuoteText(table.columns[index].name),
          FormatOption("time"), FormatOption("track"),
          options.covariates.empty() ? "" : ", " + FormatOption("covariates"),
          FormatOption("columns")));
    }
    used[index] = true;
    return index;
  };
  Roles roles;
  Selection& selection = roles.selection;
  std::vector<int> time_columns;
  for (const std::string& name : SplitTimeNames(table, options.time))
    time_columns.push_back(take(name));
  if (!options.track.empty()) selection.track = take(options.track);
  // A grid's coordinate is named x1, which then does not mean its column of years.
  if (options.columns != std::vector<std::string>{"x1"} || !IsYearByMonthGrid(table)) {
    for (const std::string& name : options.columns) selection.values.push_back(take(name));
  }
  for (const std::string& name : options.covariates) roles.covariate_columns.push_back(take(name));
  for (const ErrorColumnName& names : options.error_columns) used[finder.Find(names.column)] = true;

  if (!options.label.empty()) {
    selection.label = finder.Find(options.label);
    if (used[selection.label] && selection.label != selection.track) {
      ThrowInvalidArgument(fmt::format("column {} cannot hold both the labels and a time or values",
                                       QuoteText(table.columns[selection.label].name)));
    }
    used[selection.label] = true;
  }

  if (selection.track < 0) selection.track = FindTrackColumn(table, used);
  if (selection.track < 0) selection.track = selection.label;
  if (selection.track >= 0) used[selection.track] = true;
  if (selection.track < 0 && selection.values.empty() && !options.track_per_column &&
      !has_other_values && (time_columns.empty() || time_columns == std::vector{0}) &&
      IsYearByMonthGrid(table)) {
    return ChooseMonthRoles(table, options);
  }

  if (!time_columns.empty()) {
    roles.time_kind = TimeColumnKind::kTimes;
    AssignTime(table, time_columns, used, roles);
  } else if (!options.keep_order) {
    if (const int index = FindTimeColumn(table, used, selection.track >= 0, options.backward);
        index >= 0) {
      roles.time_kind = std::max(ClassifyTimeColumn(table.columns[index], options.backward),
                                 TimeColumnKind::kTimestamps);
      AssignTime(table, {index}, used, roles);
    } else if (selection.track < 0) {
      SuggestTrackColumn(table);
    }
  }

  if (selection.values.empty()) selection.values = SelectDefaultCoordinates(table, used);
  ApplyCoordinateOrder(table, options.coordinate_order, selection.values);
  for (const int index : roles.covariate_columns) selection.values.push_back(index);
  roles.error_columns = ErrorColumns(table, options, selection);
  if (options.track_per_column) roles.value_layout = ValueLayout::kTracks;
  return roles;
}

}  // namespace driftfield::tables
