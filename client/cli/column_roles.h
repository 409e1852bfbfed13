// Converts between the flags that say how to read a file, and what a model stores of them.
#pragma once

#include <string>
#include <vector>

#include "client/cli/arguments.h"
#include "client/tables/track_options.h"
#include "client/tables/tracks.h"

namespace driftfield::cli {

// Parses the values of --measurement-error.
std::vector<tables::ErrorColumnName> ParseErrorColumns(const std::vector<std::string>& texts);

// The error columns of `observed`, whose coordinates are in `columns` or, if that is not one for
// each, in the columns of their own names.
std::vector<tables::ErrorColumnName> GetErrorColumns(const System& observed,
                                                     const std::vector<std::string>& columns);

// Sets the covariates, the seasons and the trend of `system`, where `options` have none.
void InheritCovariates(const System& system, tables::TrackOptions& options);

// What a fit stores.
ColumnRoles MakeColumnRoles(const tables::TrackOptions& options, const tables::TrackReader& reader);

// The options with which `predict` and `smooth` read their file: the flags that were given, and for
// the rest those of the fit.
tables::TrackOptions InheritColumnRoles(const Arguments& arguments, const Description& model);

}  // namespace driftfield::cli
