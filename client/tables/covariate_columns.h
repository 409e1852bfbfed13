// The covariates of a table: its covariate columns, and the seasons and the trend of its time.
#pragma once

#include <string>
#include <vector>

#include "client/tables/columns.h"
#include "driftfield/options.h"

namespace driftfield::tables {

// The measured covariates, then the seasons, then the trend.
std::vector<Covariate> ListCovariates(const Table& table, const Roles& roles,
                                      const TrackOptions& options);

// The period of a season, such as "12", "2pi" or "year", in `time_unit` times `time_scale`.
double ParseSeason(const std::string& text, const std::string& time_unit, double time_scale);

}  // namespace driftfield::tables
