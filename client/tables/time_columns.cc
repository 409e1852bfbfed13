#include "client/tables/time_columns.h"

#include <absl/strings/str_join.h>
#include <absl/strings/str_split.h>
#include <fmt/core.h>

#include <algorithm>

#include "client/tables/text.h"

namespace driftfield::tables {
namespace {

std::string JoinFieldNames(const Table& table, const std::vector<TimeField>& fields) {
  std::vector<std::string> names;
  for (const TimeField& field : fields) names.push_back(table.columns[field.column].name);
  return absl::StrJoin(names, ",");
}

// The time of day, if it follows the date, as loggers write them. Otherwise -1.
int FindTimeOfDay(const Table& table, int date) {
  const std::vector<Column>& columns = table.columns;
  const bool found = columns[date].kind == CellKind::kDate && date + 1 < std::ssize(columns) &&
                     columns[date + 1].kind == CellKind::kTimeOfDay;
  return found ? date + 1 : -1;
}

// The first rows' times, in the unit of `roles`.
std::vector<double> SampleTimes(const Table& table, const Roles& roles) {
  if (roles.time_fields.empty()) return table.columns[roles.selection.time].sample;
  std::vector<double> times, values;
  for (std::size_t row = 0;; ++row, values.clear()) {
    for (const TimeField& field : roles.time_fields) {
      const std::vector<double>& sample = table.columns[field.column].sample;
      if (row >= sample.size()) return times;
      values.push_back(sample[row]);
    }
    if (const auto seconds = ComposeTime(roles.time_fields, values)) {
      times.push_back(*seconds / roles.seconds_per_unit);
    }
  }
}

}  // namespace

int FindBestColumn(const std::vector<bool>& used, const std::function<int(int)>& compute_score) {
  int best = -1, best_score = 0;
  for (int i = 0; i < std::ssize(used); ++i) {
    if (const int score = used[i] ? 0 : compute_score(i); score > best_score) {
      best_score = score;
      best = i;
    }
  }
  return best;
}

int FindTimeColumn(const Table& table, const std::vector<bool>& used, bool has_tracks,
                   bool backward) {
  return FindBestColumn(used, [&](int index) {
    const Column& column = table.columns[index];
    const TimeColumnKind kind = ClassifyTimeColumn(column, backward);
    if (kind == TimeColumnKind::kFrames) return 7;
    if (column.kind == CellKind::kDate) return 6;
    if (const auto fields = DetectTimeFields(table, index, used); fields.size() > 1) {
      // A calendar that ends at the day or above may be coarser than a time column beside it.
      return (fields.back().unit > TimeUnit::kDay ? 4 : 2) + (fields[0].unit == TimeUnit::kYear);
    }
    if (kind != TimeColumnKind::kNone) return 4;
    return !has_tracks && IsCounter(column.sample) && column.sample[1] > column.sample[0] ? 1 : 0;
  });
}

void AssignTime(Table& table, const std::vector<int>& indexes, std::vector<bool>& used,
                Roles& roles) {
  const bool ordering_only = roles.time_kind != TimeColumnKind::kTimes;
  Selection& selection = roles.selection;
  std::vector<TimeField>& fields = roles.time_fields;
  selection.time = indexes[0];
  bool is_resolved = table.PrepareTimes(selection.time, ordering_only);
  const Column& first = table.columns[selection.time];
  const auto is_text = [&](int index) { return table.columns[index].kind != CellKind::kNumber; };

  const int time_of_day = FindTimeOfDay(table, selection.time);
  if (time_of_day >= 0 &&
      (indexes.size() == 1 || indexes == std::vector{indexes[0], time_of_day})) {
    selection.time_of_day = time_of_day;
    used[time_of_day] = true;
    table.AddNotice(
        fmt::format("column {} gives the time of day", QuoteText(table.columns[time_of_day].name)));
  } else if (indexes.size() > 1) {
    fields = IdentifyTimeFields(table, indexes);
  } else {
    fields = DetectTimeFields(table, selection.time, used);
    // The user's column sets the unit, and a calendar would change years to days.
    if (!ordering_only && !fields.empty() && fields[0].unit == TimeUnit::kYear) fields.clear();
  }
  roles.time_name = fields.empty() ? first.name : JoinFieldNames(table, fields);
  roles.time_unit = fields.empty() ? first.unit : "day";
  if (fields.size() == 1) {
    const bool has_seconds = fields[0].unit == TimeUnit::kHhmmss;
    roles.seconds_per_unit = has_seconds ? 1 : 60;
    roles.time_unit = has_seconds ? "second" : "minute";
    table.AddNotice(fmt::format("column {} is read as {}", QuoteText(first.name),
                                has_seconds ? "HHMMSS" : "HHMM"));
  } else if (fields.size() > indexes.size()) {
    table.AddNotice(fmt::format("columns {} give the time", QuoteText(roles.time_name)));
  }
  // A table parses one column as a date or a time of day, and a date and its time of day.
  for (TimeField& field : fields) {
    used[field.column] = true;
    if (field.column == selection.time || !is_text(field.column)) continue;
    if (is_text(selection.time)) {
      selection.time_of_day = field.column;
      continue;
    }
    selection.time = field.column;
    is_resolved = table.PrepareTimes(field.column, ordering_only);
    const Column& column = table.columns[field.column];
    if (column.kind == CellKind::kTimeOfDay) {
      field.unit = column.unit.starts_with("minute") ? TimeUnit::kMinute : TimeUnit::kSecond;
    }
  }
  std::erase_if(fields, [&](TimeField field) { return field.column == selection.time_of_day; });

  if (!ordering_only || !is_resolved) return;
  std::vector<double> times = SampleTimes(table, roles);
  // Shuffled rows overestimate the step, and sorting tracks with different offsets
  // underestimates it.
  if (!IsCounter(times) && !IsMostlyMonotonic(times)) std::sort(times.begin(), times.end());
  roles.median_step = ComputeMedianStep(times);
}

std::vector<std::string> SplitTimeNames(const Table& table, const std::string& time) {
  if (time.empty()) return {};
  for (const Column& column : table.columns) {
    if (ToLower(column.name).starts_with(ToLower(time))) return {time};
  }
  return absl::StrSplit(time, ',');
}

std::string SuggestTime(const Table& table) {
  const std::vector<bool> used(table.columns.size());
  const int index = FindTimeColumn(table, used, false, true);
  if (index < 0) return "";
  const std::vector<TimeField> fields = DetectTimeFields(table, index, used);
  return fields.empty() || FindTimeOfDay(table, index) >= 0 ? table.columns[index].name
                                                            : JoinFieldNames(table, fields);
}

Roles ChooseTimeRoles(Table& table, const std::string& time) {
  std::vector<int> indexes;
  for (const std::string& name : SplitTimeNames(table, time))
    indexes.push_back(ColumnFinder(table).Find(name));
  std::vector<bool> used(table.columns.size());
  Roles roles{.time_kind = TimeColumnKind::kTimes};
  AssignTime(table, indexes, used, roles);
  return roles;
}

}  // namespace driftfield::tables
