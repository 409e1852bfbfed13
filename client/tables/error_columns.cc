#include "client/tables/error_columns.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "client/tables/column_finder.h"
#include "client/tables/text.h"

namespace driftfield::tables {

ErrorColumns::ErrorColumns(const Table& table, const TrackOptions& options, Selection& selection) {
  if (options.error_columns.empty()) return;
  const ColumnFinder finder(table);
  const std::string option = FormatOption("measurement_error");
  std::vector<int>& values = selection.values;
  const int dimension = static_cast<int>(values.size());
  const auto find_in_row = [&](int column) {
    return static_cast<int>(std::ranges::find(values, column) - values.begin());
  };
  for (const auto& [coordinate_name, error_name] : options.error_columns) {
    const int error_column = finder.Find(error_name);
    const Pair pair{find_in_row(finder.Find(coordinate_name)), find_in_row(error_column)};
    if (pair.coordinate >= dimension - std::ssize(options.covariates)) {
      ThrowInvalidArgument(
          fmt::format("{}: column {} is not a coordinate", option, QuoteText(coordinate_name)));
    }
    if (std::ranges::count(pairs_, pair.coordinate, &Pair::coordinate) > 0) {
      ThrowInvalidArgument(
          fmt::format("{}: the coordinate {} is given twice", option, QuoteText(coordinate_name)));
    }
    if (pair.error < dimension || error_column == selection.time ||
        error_column == selection.track) {
      ThrowInvalidArgument(
          fmt::format("{}: column {} is already a coordinate, a covariate, the time or the track",
                      option, QuoteText(error_name)));
    }
    if (pair.error == std::ssize(values)) values.push_back(error_column);
    pairs_.push_back(pair);
  }
  std::ranges::sort(pairs_, {}, &Pair::coordinate);
  parsed_count_ = static_cast<int>(values.size()) - dimension;
}

std::vector<Coordinate> ErrorColumns::AssignTo(std::vector<Coordinate> parsed_columns) const {
  for (const auto [coordinate, error] : pairs_) {
    parsed_columns[coordinate].error_column = parsed_columns[error].name;
  }
  parsed_columns.resize(parsed_columns.size() - parsed_count_);
  return parsed_columns;
}

void ErrorColumns::CheckBlock(const Table& table, const Selection& selection,
                              const Block& block) const {
  for (std::size_t i = 0; !pairs_.empty() && i < block.size(); ++i) {
    const double* row = &block.values[i * selection.width()];
    for (const auto [coordinate, error] : pairs_) {
      if (row[error] >= 0 || std::isnan(row[coordinate])) continue;
      ThrowInvalidArgument(fmt::format(
          "{}: the error bar in column {} is {}, but must be a standard deviation of at least 0",
          table.FormatLocation(block.lines[i]),
          QuoteText(table.columns[selection.values[error]].name),
          std::isnan(row[error]) ? "missing" : fmt::format("{}", row[error])));
    }
  }
}

Rows ErrorColumns::ExpandRows(RowsView parsed_rows) const {
  Index column = parsed_rows.cols() - parsed_count_;
  Rows rows(parsed_rows.rows(), column + std::ssize(pairs_));
  rows.leftCols(column) = parsed_rows.leftCols(column);
  for (const Pair& pair : pairs_) rows.col(column++) = parsed_rows.col(pair.error);
  return rows;
}

}  // namespace driftfield::tables
