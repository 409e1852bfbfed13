#include "client/tables/points.h"

#include <fmt/core.h>

#include <cmath>
#include <numeric>
#include <set>
#include <utility>

#include "client/tables/columns.h"
#include "client/tables/row_source.h"
#include "client/tables/table.h"
#include "client/tables/text.h"

namespace driftfield::tables {

namespace {

Selection SelectPointColumns(const Table& table, const std::vector<std::string>& coordinates,
                             const std::vector<std::string>& columns, bool has_time) {
  const std::size_t dimension = coordinates.size();
  const std::string model_has = fmt::format(
      "the model has {} ({})", FormatCount(dimension, "coordinate"), FormatList(coordinates));
  if (!columns.empty() && columns.size() != dimension) {
    ThrowInvalidArgument(
        fmt::format("{} names {}, but {}.", FormatOption("columns"), columns.size(), model_has));
  }
  const std::vector<std::string>& names = columns.empty() ? coordinates : columns;
  Selection selection;
  if (table.has_header() || !columns.empty()) {
    const ColumnFinder finder(table);
    for (const std::string& name : names) {
      const bool is_time = has_time && &name == &names.back();
      selection.values.push_back(
          finder.Find(is_time ? SplitTimeNames(table, name).front() : name, !columns.empty()));
    }
    if (std::set(selection.values.begin(), selection.values.end()).size() < dimension) {
      ThrowInvalidArgument(
          fmt::format("{}: two of {} are the same column", table.file, FormatList(names)));
    }
  } else if (const int first = table.columns[0].is_row_index;
             table.columns.size() == first + dimension) {
    selection.values.resize(dimension);
    std::iota(selection.values.begin(), selection.values.end(), first);
  } else {
    ThrowInvalidArgument(fmt::format("{} has {} and no header, but {}. Choose the columns with {}.",
                                     table.file, FormatCount(table.columns.size(), "column"),
                                     model_has, FormatOption("columns")));
  }
  return selection;
}

// -1 if there is none.
int FindOptionalColumn(const Table& table, const std::string& name) {
  try {
    return ColumnFinder(table).Find(name, /*allow_index=*/false);
  } catch (const Error&) {
    return -1;
  }
}

// Reads `selection`, whose last column is the first of those that `time` names.
void ReadTimedPoints(Table& table, const Selection& selection, const std::string& time,
                     double time_scale, PointLabels* labels, const PointSink& sink) {
  Roles roles = ChooseTimeRoles(table, time);
  roles.selection.values.assign(selection.values.begin(), selection.values.end() - 1);
  roles.selection.track = roles.selection.label = selection.label;
  const Index width = std::ssize(roles.selection.values);
  const TrackOptions options{.time_scale = time_scale,
                             .format = {.missing = {"NaN"}},  // A point may be far from the others.
                             .records_row_order = true};
  RowSource source(table, roles, options);
  std::int64_t emitted_count = 0;
  // The source drops the rows without a time, which stay NaN.
  const auto make_rows = [&](std::int64_t end) -> Rows {
    if (selection.label >= 0) labels->labels.assign(end - emitted_count, "");
    return Rows::Constant(end - std::exchange(emitted_count, end), width + 1, NAN);
  };
  source.Read([&](Block& block) {
    const std::int64_t first = emitted_count;
    Rows points = make_rows(source.counts().rows);
    for (std::size_t i = 0; i < block.size(); ++i) {
      points.row(block.row_indexes[i] - first) << Eigen::RowVectorXd::Map(block.row(i), width),
          block.times[i];
      if (selection.label < 0) continue;
      labels->labels[block.row_indexes[i] - first] =
          EscapeText(ParseTrackName(source.track_names()[block.tracks[i]]).label);
    }
    sink(points, block.progress);
  });
  if (emitted_count < source.counts().rows) sink(make_rows(source.counts().rows), 1);
}

}  // namespace

std::vector<std::string> ReadPoints(const Input& input, const std::vector<std::string>& coordinates,
                                    const PointSink& sink, const Format& format,
                                    const std::vector<std::string>& columns,
                                    const std::string& advice, std::optional<double> time_scale,
                                    PointLabels* labels) {
  const std::size_t dimension = coordinates.size();
  const auto table =
      OpenTable(input, format, {.names = columns.empty() ? coordinates : columns, .points = true});
  Selection selection;
  try {
    selection = SelectPointColumns(*table, coordinates, columns, time_scale.has_value());
  } catch (const Error& error) {
    throw Error(error.code(), error.what() + advice);
  }
  if (labels != nullptr && table->has_header()) {
    selection.track = selection.label = FindOptionalColumn(*table, labels->column);
    labels->is_found = selection.label >= 0;
  }
  if (time_scale) {
    const std::string time = !columns.empty()      ? columns.back()
                             : table->has_header() ? coordinates.back()
                                                   : table->columns[selection.values.back()].name;
    ReadTimedPoints(*table, selection, time, *time_scale, labels, sink);
    return table->FormatNotices();
  }
  table->Read(selection, [&](Block& block) {
    if (selection.label >= 0) {
      labels->labels.clear();
      for (const int track : block.tracks)
        labels->labels.push_back(
            track < 0 ? "" : EscapeText(NormalizeSpaces(block.track_labels[track])));
    }
    sink(Eigen::Map<const Rows>(block.values.data(), block.size(), dimension), block.progress);
  });
  return table->FormatNotices();
}

}  // namespace driftfield::tables
