// Assigns the column roles: time, track label and coordinates.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "client/tables/column_finder.h"
#include "client/tables/column_rules.h"
#include "client/tables/error_columns.h"
#include "client/tables/table.h"
#include "client/tables/time_fields.h"
#include "client/tables/track_options.h"

namespace driftfield::tables {

// How the selected value columns become coordinates.
enum class ValueLayout {
  kCoordinates,  // Each column is one.
  kTracks,       // Each column is a track of one coordinate.
  kMonths,       // Twelve columns are the months of one coordinate, and the time is the year.
};

struct Roles {
  Selection selection;
  ValueLayout value_layout = ValueLayout::kCoordinates;

  TimeColumnKind time_kind = TimeColumnKind::kNone;
  std::vector<TimeField> time_fields;  // If not empty, one of them is `selection.time`.
  double seconds_per_unit = 86400;     // Of the time that they compose.
  std::string time_name;               // For messages.
  std::string time_unit;
  double median_step = 0;  // Under a fixed step, of the time column. 0 if it is not known.

  std::vector<int> covariate_columns;  // They follow the coordinates in `selection.values`.
  ErrorColumns error_columns;          // They are the last of `selection.values`.

  // Of each row, after `value_layout` is applied.
  std::size_t dimension() const {
    return value_layout == ValueLayout::kCoordinates ? selection.width() : 1;
  }
};

// "year,month,day" as three names, unless it is the name of one column.
std::vector<std::string> SplitTimeNames(const Table& table, const std::string& time);

// The value of the time option that the table's names suggest, such as "year,month,day", or empty.
std::string SuggestTime(const Table& table);

// Whether `predicate` holds for some block. It reads no further than that block.
bool HasBlock(Table& table, const Selection& selection,
              const std::function<bool(Block&)>& predicate);

// Only the roles of the columns that `time` names, as the time option does.
Roles ChooseTimeRoles(Table& table, const std::string& time);

// Adds a notice for each choice that the user did not make.
Roles ChooseRoles(Table& table, const TrackOptions& options);

}  // namespace driftfield::tables
