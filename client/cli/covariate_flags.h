// The flags and files that give values to a model's covariates.
#pragma once

#include <string>
#include <vector>

#include "client/cli/arguments.h"
#include "client/tables/points.h"

namespace driftfield::cli {

// The names of the covariates that are not the time.
std::vector<std::string> GetMeasuredCovariateNames(const System& system);

// The columns of a table of points: the coordinates, the measured covariates, and the time if a
// covariate is the time.
class PointColumns {
 public:
  explicit PointColumns(const Description& model);

  // As they are printed, and as they are named in a file.
  const std::vector<std::string>& names() const { return names_; }
  std::vector<std::string> GetFileNames() const;

  // Set if the last column is the time: the factor from a file's times to the model's.
  std::optional<double> time_scale() const { return time_scale_; }

  // The model's points, which repeat the time for each season and the trend.
  Rows ExpandRows(RowsView rows) const { return rows(Eigen::all, sources_); }

  // The covariates' columns, from one value for each covariate.
  Vector CollapseCovariates(const Vector& values) const;

 private:
  std::vector<std::string> names_;
  std::vector<Index> sources_;  // For each column of a point, its index in `names_`.
  Index dimension_;
  std::string time_column_;
  std::optional<double> time_scale_;
};

// From --start-time, --covariates and --covariate-series.
Scenario ReadScenario(const ScenarioArguments& arguments, const Description& model);

// The same, and --scan.
FixedPointOptions ReadFixedPointOptions(const ScenarioArguments& arguments,
                                        const Description& model);

}  // namespace driftfield::cli
