// Options for reading a file as tracks.
#pragma once

#include <string>
#include <vector>

#include "client/tables/format.h"

namespace driftfield::tables {

// What to do with rows that share a time in one track, where rounding does not explain it.
enum class DuplicatePolicy { kReject, kKeepFirst, kKeepLast };

// A coordinate's column, and the column of its error bars.
struct ErrorColumnName {
  std::string coordinate;
  std::string column;
};

// A column is given by its name, in any letter case and with or without its unit, or by its 1-based
// index: "2" or "x2".
struct TrackOptions {
  double step = 0;          // Between rows. Give this or `time`.
  std::string time;         // One column, or its parts: "year,month,day".
  double time_scale = 1;    // Multiplies the time column.
  bool backward = false;    // The time is an age, or the rows run into the past.
  bool keep_order = false;  // Sort nothing. Where the time does not rise, a new track starts.
  DuplicatePolicy duplicate_policy = DuplicatePolicy::kReject;
  std::string track;
  std::string label;  // The column that assigns tracks to fits or groups. It may be `track`.
  std::vector<std::string> columns;  // Empty: all numbers but times, labels and row numbers.
  std::vector<std::string>
      coordinate_order;           // If the coordinates are just these, they come in this order.
  bool wide = false;              // Each row is a track of one coordinate.
  bool track_per_column = false;  // Each of `columns` is a track of one coordinate.
  Format format;
  std::vector<ErrorColumnName> error_columns;
  bool records_row_order = false;  // Fill ReadSummary::row_order.

  std::vector<std::string> covariates;  // Their columns.
  std::vector<std::string> seasons;     // Their periods: numbers, or names such as "year".
  bool trend = false;
  std::string time_unit;  // For a season's name, where the file does not state one.
};

}  // namespace driftfield::tables
