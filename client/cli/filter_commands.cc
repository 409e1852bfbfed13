// drift predict and drift smooth: from a file of tracks to a table with one row for each of its.
#include <fmt/core.h>

#include <algorithm>
#include <limits>

#include "client/cli/column_roles.h"
#include "client/cli/commands.h"
#include "client/cli/console.h"
#include "client/cli/values.h"
#include "client/tables/csv_writer.h"
#include "client/tables/header.h"
#include "client/tables/loaded_tracks.h"
#include "client/tables/text.h"

namespace driftfield::cli {
namespace {

using tables::LoadedTracks;
using tables::QuoteText;

void CheckErrorColumnsMatch(const System& observed, const std::vector<Coordinate>& in_file) {
  for (Index i = 0; i < observed.dimension(); ++i) {
    const Coordinate& coordinate = observed.coordinates[i];
    if (coordinate.error_column.empty() == in_file[i].error_column.empty()) continue;
    tables::ThrowInvalidArgument(fmt::format(
        "--measurement-error must name the coordinates that had error bars in the fit, and {} {}",
        QuoteText(coordinate.name), coordinate.error_column.empty() ? "had none" : "had them"));
  }
}

// The reader takes a default name, such as x2, for a column's index if no column has that name.
void CheckNamesMatch(const System& observed, const std::vector<Coordinate>& in_file) {
  for (Index i = 0; i < observed.dimension(); ++i) {
    const std::string& name = observed.coordinates[i].name;
    const bool is_default_name = name.starts_with('x') && name.size() > 1 &&
                                 name.find_first_not_of("0123456789", 1) == name.npos;
    if (!is_default_name || tables::ToLower(tables::StripUnit(in_file[i].name)) == name) continue;
    tables::ThrowInvalidArgument(
        fmt::format("the file has no column {}; name the column of each coordinate with --columns",
                    QuoteText(name)));
  }
}

void CheckTimeUnitsMatch(const Description& model, const LoadedTracks& tracks,
                         const Arguments& arguments) {
  const auto& roles = model.options.column_roles;
  const std::string& expected = roles && roles->time_scale == 1 && !roles->time_unit.empty()
                                    ? roles->time_unit
                                    : model.system.time_unit;
  if (expected.empty() || tracks.time_unit.empty() || tracks.time_unit == expected ||
      arguments.given_flags.contains("--time-scale")) {
    return;
  }
  tables::ThrowInvalidArgument(
      fmt::format("the file counts time in {}, but the model in {}; give the conversion factor "
                  "with --time-scale",
                  QuoteText(tracks.time_unit), QuoteText(expected)));
}

LoadedTracks LoadTracksForModel(const Arguments& arguments, const Description& model) {
  tables::TrackOptions options = InheritColumnRoles(arguments, model);
  options.records_row_order = true;
  tables::TrackReader reader(std::vector{tables::Input::FromPath(arguments.file)}, options);
  LoadedTracks tracks = tables::LoadTracks(reader, options, ShowProgress);
  for (const std::string& notice : tracks.notices) PrintNotice(notice);
  if (arguments.fit.tracks.columns.empty())
    CheckNamesMatch(model.GetObservedSystem(), tracks.coordinates);
  CheckErrorColumnsMatch(model.GetObservedSystem(), tracks.coordinates);
  CheckTimeUnitsMatch(model, tracks, arguments);
  return tracks;
}

// Prints `parts` side by side. Each has the rows of `tracks.values`.
void PrintInFileOrder(const std::vector<std::string>& header, const LoadedTracks& tracks,
                      const std::vector<const Rows*>& parts) {
  constexpr Index kBatchRows = 1 << 16;
  ClearProgress();
  tables::CsvWriter writer(stdout, header);
  const Index row_count = std::ssize(tracks.table_rows);
  for (Index first = 0; first < row_count; first += kBatchRows) {
    Rows batch = Rows::Constant(std::min(kBatchRows, row_count - first), std::ssize(header),
                                std::numeric_limits<double>::quiet_NaN());
    for (Index i = 0; i < batch.rows(); ++i) {
      const Index row = tracks.table_rows[first + i];
      if (row == tables::kExcludedRow) continue;
      double* cell = &batch(i, 0);
      for (const Rows* part : parts) cell = std::copy_n(&(*part)(row, 0), part->cols(), cell);
    }
    writer.Write(batch);
  }
  writer.Finish();
  if (const auto count = std::ranges::count(tracks.table_rows, tables::kExcludedRow)) {
    PrintNotice(fmt::format("the results are nan for {} with no time, no track or a repeated time",
                            tables::FormatCount(count, "row")));
  }
}

void CheckResultShape(const Rows& result, const LoadedTracks& tracks, const System& system) {
  if (tracks.values.rows() == 0 || result.cols() == system.dimension()) return;
  throw Error(ErrorCode::kUnavailable, "the model was replaced while the file was read; try again");
}

}  // namespace

void RunPredict(const Client& client, const Arguments& arguments) {
  const Description model = client.Get(arguments.id).description;
  const System observed = model.GetObservedSystem();
  const LoadedTracks tracks = LoadTracksForModel(arguments, model);
  const Prediction result =
      client.Predict(arguments.id, tracks.GetTable(), arguments.lead, ShowProgress);
  CheckResultShape(result.mean, tracks, observed);

  std::vector<std::string> header;
  AppendPrefixedNames("predicted_", observed, header);
  AppendPrefixedNames("sd_", observed, header);
  header.emplace_back("log_likelihood");
  const Rows log_likelihood = result.log_likelihood;
  PrintInFileOrder(header, tracks, {&result.mean, &result.sd, &log_likelihood});
}

void RunSmooth(const Client& client, const Arguments& arguments) {
  const Description model = client.Get(arguments.id).description;
  const LoadedTracks tracks = LoadTracksForModel(arguments, model);
  const Smoothing result = client.Smooth(arguments.id, tracks.GetTable(), ShowProgress);
  CheckResultShape(result.states, tracks, model.system);

  std::vector<std::string> error_names;
  AppendPrefixedNames("se_", model.system, error_names);
  PrintInFileOrder(MakeCsvHeader({}, model.system, error_names), tracks,
                   {&result.states, &result.standard_errors});
}

}  // namespace driftfield::cli
