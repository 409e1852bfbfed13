#include "client/cli/column_roles.h"

#include <fmt/core.h>

#include <algorithm>

#include "client/cli/covariate_flags.h"
#include "client/cli/values.h"
#include "client/tables/text.h"

namespace driftfield::cli {

std::vector<tables::ErrorColumnName> ParseErrorColumns(const std::vector<std::string>& texts) {
  std::vector<tables::ErrorColumnName> columns;
  for (const std::string& text : texts) {
    auto [coordinate, column] =
        SplitAssignment("--measurement-error", "COORDINATE=COLUMN, such as x=x_error", text);
    columns.push_back({std::move(coordinate), std::move(column)});
  }
  return columns;
}

std::vector<tables::ErrorColumnName> GetErrorColumns(const System& observed,
                                                     const std::vector<std::string>& columns) {
  std::vector<tables::ErrorColumnName> error_columns;
  for (Index i = 0; i < observed.dimension(); ++i) {
    const Coordinate& coordinate = observed.coordinates[i];
    if (coordinate.error_column.empty()) continue;
    error_columns.push_back(
        {std::ssize(columns) == observed.dimension() ? columns[i] : coordinate.name,
         coordinate.error_column});
  }
  return error_columns;
}

void InheritCovariates(const System& system, tables::TrackOptions& options) {
  const std::vector<std::string> names = GetMeasuredCovariateNames(system);
  if (options.covariates.empty() || std::ranges::is_permutation(options.covariates, names))
    options.covariates = names;
  const bool has_seasons = !options.seasons.empty();
  for (const Covariate& covariate : system.covariates) {
    if (!covariate.is_time()) continue;
    options.trend |= covariate.period == 0;
    if (covariate.period > 0 && !has_seasons)
      options.seasons.push_back(fmt::format("{}", covariate.period));
  }
}

ColumnRoles MakeColumnRoles(const tables::TrackOptions& options,
                            const tables::TrackReader& reader) {
  // Another file may have its columns in another order, so an index is stored as a name.
  const auto resolve = [&](const std::string& column) {
    return tables::EscapeText(reader.ResolveColumnIndex(column));
  };
  ColumnRoles roles{.time_column = resolve(options.time),
                    .track_column = resolve(options.track),
                    .time_step = options.step,
                    .time_scale = options.time_scale,
                    .backward = options.backward,
                    .keep_order = options.keep_order,
                    .wide = options.wide,
                    .time_unit = reader.time_unit()};
  for (const std::string& text : options.format.missing) {
    roles.missing_values.push_back(tables::EscapeText(text));
  }
  return roles;
}

tables::TrackOptions InheritColumnRoles(const Arguments& arguments, const Description& model) {
  tables::TrackOptions options = arguments.fit.tracks;
  options.format = arguments.format;
  const ColumnRoles roles = model.options.column_roles.value_or(ColumnRoles());
  const auto inherit = [&](const char* flag, auto& option, const auto& stored) {
    if (!arguments.given_flags.contains(flag)) option = stored;
  };
  if (options.step == 0 && options.time.empty()) {
    options.step = roles.time_column.empty() ? roles.time_step : 0;
    options.time = roles.time_column;
  }
  if (options.step == 0) inherit("--time-scale", options.time_scale, roles.time_scale);
  inherit("--track", options.track, roles.track_column);
  options.label = model.system.group;
  inherit("--backward", options.backward, roles.backward);
  inherit("--wide", options.wide, roles.wide);
  inherit("--missing", options.format.missing, roles.missing_values);
  if (!arguments.given_flags.contains("--repeats")) {
    inherit("--keep-order", options.keep_order, roles.keep_order);
  }
  if (options.time.empty() && options.time_scale != 1) {
    tables::ThrowInvalidArgument("--time-scale needs a time column: add --time");
  }

  const System observed = model.GetObservedSystem();
  const std::vector<std::string> names = GetCoordinateNames(observed);
  const bool has_one_coordinate = options.wide || options.track_per_column;
  if (options.columns.empty() && !has_one_coordinate) options.columns = names;
  if (const std::size_t count = has_one_coordinate ? 1 : options.columns.size();
      count != names.size()) {
    tables::ThrowInvalidArgument(fmt::format("the flags select {}, but the model reads {} ({})",
                                             tables::FormatCount(count, "coordinate"), names.size(),
                                             tables::FormatList(names)));
  }
  InheritCovariates(observed, options);
  if (const auto expected = GetMeasuredCovariateNames(observed);
      options.covariates.size() != expected.size()) {
    tables::ThrowInvalidArgument(fmt::format("--covariates names {}, but the model reads {} ({})",
                                             options.covariates.size(), expected.size(),
                                             tables::FormatList(expected)));
  }
  options.error_columns = arguments.fit.measurement_errors.empty()
                              ? GetErrorColumns(observed, options.columns)
                              : ParseErrorColumns(arguments.fit.measurement_errors);
  return options;
}

}  // namespace driftfield::cli
