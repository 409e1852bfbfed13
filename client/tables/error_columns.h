// The columns that hold the coordinates' error bars.
#pragma once

#include <vector>

#include "client/tables/table.h"
#include "client/tables/track_options.h"
#include "driftfield/options.h"

namespace driftfield::tables {

// A parsed row holds the coordinates, and then each error column once. Several coordinates may
// share one, but a row of observations has a column for each.
class ErrorColumns {
 public:
  ErrorColumns() = default;

  // Appends the error columns to `selection`, whose values are the coordinates and then the
  // covariates.
  ErrorColumns(const Table& table, const TrackOptions& options, Selection& selection);

  // The number of parsed columns that are not coordinates.
  int parsed_count() const { return parsed_count_; }

  // Drops the error columns from the parsed columns, and sets Coordinate::error_column instead.
  std::vector<Coordinate> AssignTo(std::vector<Coordinate> parsed_columns) const;

  // Throws, naming the line, if a value's error bar is negative or missing.
  void CheckBlock(const Table& table, const Selection& selection, const Block& block) const;

  // From parsed rows to rows of observations.
  Rows ExpandRows(RowsView parsed_rows) const;

 private:
  // Indexes into a parsed row.
  struct Pair {
    int coordinate;
    int error;
  };

  std::vector<Pair> pairs_;  // In coordinate order.
  int parsed_count_ = 0;
};

}  // namespace driftfield::tables
