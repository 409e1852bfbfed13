// FindFixedPoints for a model with covariates: at fixed values, or along a scan of one.
#include <algorithm>
#include <cmath>

#include "core/data/covariates.h"
#include "core/dynamics/requests.h"
#include "core/model/covariates.h"
#include "core/numerics/distributions.h"
#include "core/numerics/progress.h"
#include "driftfield/dynamics.h"

namespace driftfield {
namespace {

constexpr int kDefaultScanValueCount = 41;

// The indices of the covariates that the scan varies, the one whose range it spans first.
std::vector<Index> FindScannedCovariates(const System& system, const FixedPointOptions& options) {
  std::vector<Index> indices;
  for (Index k = 0; k < std::ssize(system.covariates); ++k) {
    if (system.covariates[k].name == options.scan) indices.push_back(k);
  }
  Require(!indices.empty(), "`scan`: the model has no covariate or time named '{}'; it has {}",
          options.scan, DescribeCovariates(system));
  const auto compute_span = [&](Index k) {
    return system.covariates[k].period > 0 ? system.covariates[k].period : HUGE_VAL;
  };
  std::sort(indices.begin(), indices.end(),
            [&](Index a, Index b) { return compute_span(a) > compute_span(b); });
  const Covariate& first = system.covariates[indices.front()];
  if (first.is_time() && first.period == 0 && options.scenario.time) indices.resize(1);
  return indices;
}

// One row of covariates for each value of the scan.
Matrix ListScanCovariates(const Description& description, FixedPointOptions options) {
  const System& system = description.system;
  const auto time = std::ranges::find_if(system.covariates, &Covariate::is_time);
  if (time != system.covariates.end() && options.scan.empty() && !options.scenario.FindStartTime())
    options.scan = time->name;
  if (options.scan.empty()) {
    Require(options.scan_values.empty(), "scan_values: they need `scan`, a covariate's name");
    return CovariatePath(system, options.scenario, /*duration=*/0).Evaluate(0);
  }
  if (std::ssize(options.scan_values) > kMaxScanValues) {
    throw LimitExceeded("`scan`: it has {} values, and the limit is {}", options.scan_values.size(),
                        kMaxScanValues);
  }
  for (const double value : options.scan_values)
    Require(std::isfinite(value), "`scan`: a value is {}, but must be finite", value);
  const std::vector<Index> scanned = FindScannedCovariates(system, options);
  const CovariateRange& range = description.covariate_ranges[scanned.front()];
  Vector values = Vector::Map(options.scan_values.data(), std::ssize(options.scan_values));
  const bool is_time = system.covariates[scanned.front()].is_time();
  const auto [lowest, highest] = is_time ? range : range.RoundInward();
  if (values.size() == 0) values.setLinSpaced(kDefaultScanValueCount, lowest, highest);

  Scenario scenario = options.scenario;
  if (is_time) {
    scenario.time = scenario.FindStartTime().value_or(values[0]);
  } else {
    scenario.covariates.push_back({options.scan, {values[0]}});
  }
  Matrix rows =
      CovariatePath(system, scenario, /*duration=*/0).Evaluate(0).replicate(values.size(), 1);
  for (const Index k : scanned) rows.col(k) = values;
  return rows;
}

}  // namespace

std::vector<FixedPoint> FindFixedPoints(const Model& model, const FixedPointOptions& options,
                                        const Progress& progress) {
  const Matrix covariates = ListScanCovariates(model.description(), options);
  if (covariates.cols() == 0) return FindFixedPoints(model, progress);
  std::vector<FixedPoint> points;
  for (Index row = 0; row < covariates.rows(); ++row) {
    const Vector values = covariates.row(row);
    const std::shared_ptr<const Model> fixed = FixCovariates(model, values);
    const Progress report = MakePartProgress(progress, row, covariates.rows());
    for (FixedPoint& point : FindFixedPoints(*fixed, report)) {
      point.covariates = values;
      point.restoring_rate = -point.eigenvalues.front().real();
      const double margin = point.eigenvalue_errors.empty()
                                ? NAN
                                : kNormalQuantile975 * point.eigenvalue_errors.front().real();
      point.restoring_rate_low = point.restoring_rate - margin;
      point.restoring_rate_high = point.restoring_rate + margin;
      points.push_back(std::move(point));
    }
  }
  return points;
}

}  // namespace driftfield
