#include "client/report/covariate_views.h"

#include <algorithm>
#include <cmath>

#include "client/report/field_views.h"

namespace driftfield::report {
namespace {

constexpr Index kCovariateGridSize = 41;
constexpr Index kMaxAveragedStates = 100;
constexpr Index kMaxScannedDimension = 10;

// The scan that varies covariate `k` over `values`. A season's scan is moved by whole periods to
// the reference time, since it varies the trend too.
FixedPointOptions MakeScanOptions(const System& system, const Vector& reference, Index k,
                                  const Vector& values, double& time_offset) {
  const Covariate& covariate = system.covariates[k];
  FixedPointOptions options{MakeConstantScenario(system, reference), covariate.name};
  std::erase_if(options.scenario.covariates,
                [&](const CovariateSeries& series) { return series.name == covariate.name; });
  time_offset = 0;
  if (covariate.is_time() && covariate.period > 0) {
    options.scenario.time.reset();
    time_offset = covariate.period * std::round((reference[k] - values.mean()) / covariate.period);
  }
  for (const double value : values) options.scan_values.push_back(value + time_offset);
  return options;
}

}  // namespace

double ComputePeriodCoverage(const Description& description, std::size_t k) {
  const double period = description.system.covariates[k].period;
  const auto [lowest, highest] = description.covariate_ranges[k];
  return period > 0 ? (highest - lowest) / period : 0;
}

Vector ChooseReferenceCovariates(const Description& description, const Rows& states) {
  const std::vector<Covariate>& covariates = description.system.covariates;
  Vector values(covariates.size());
  for (Index k = 0; k < values.size(); ++k) {
    const auto [lowest, highest] = description.covariate_ranges[k];
    values[k] = (lowest + highest) / 2;
    if (covariates[k].period > 0 || states.rows() == 0) continue;
    Vector sorted = states.col(description.system.dimension() + k);
    std::sort(sorted.begin(), sorted.end());
    values[k] = std::clamp(sorted[sorted.size() / 2], lowest, highest);
  }
  // The trend sets the time, or else the season with the fewest phases in the data.
  std::pair<double, double> coverage_and_time = {HUGE_VAL, 0};
  for (Index k = 0; k < values.size(); ++k) {
    if (covariates[k].is_time())
      coverage_and_time =
          std::min(coverage_and_time, {ComputePeriodCoverage(description, k), values[k]});
  }
  for (Index k = 0; k < values.size(); ++k) {
    if (covariates[k].is_time()) values[k] = coverage_and_time.second;
  }
  return values;
}

Scenario MakeConstantScenario(const System& system, const Vector& values) {
  Scenario scenario;
  for (Index k = 0; k < values.size(); ++k) {
    if (system.covariates[k].is_time()) {
      scenario.time = values[k];
    } else {
      scenario.covariates.push_back({system.covariates[k].name, {values[k]}});
    }
  }
  return scenario;
}

CovariateView ComputeCovariateView(const Client& client, const ModelInfo& model, const Rows& states,
                                   Index covariate_index) {
  const Description& description = model.description;
  const Index d = model.dimension;
  const CovariateRange& range = description.covariate_ranges[covariate_index];
  const auto [lowest, highest] =
      description.system.covariates[covariate_index].period > 0 ? range : range.RoundInward();
  CovariateView view{Vector::LinSpaced(kCovariateGridSize, lowest, highest),
                     Matrix(kCovariateGridSize, d), Matrix(kCovariateGridSize, d),
                     Matrix(kCovariateGridSize, d)};
  const Rows sample = SubsampleRows(states, kMaxAveragedStates);
  const Index count = sample.rows();
  Rows points = sample.replicate(kCovariateGridSize, 1);
  for (Index row = 0; row < points.rows(); ++row)
    points(row, d + covariate_index) = view.values[row / count];
  const Evaluation field = client.Evaluate(
      model.id, points, {.standard_errors = description.has_standard_errors, .diffusion = true});
  for (Index i = 0; i < kCovariateGridSize; ++i) {
    for (Index j = 0; j < d; ++j) {
      view.drift(i, j) = field.drift.col(j).segment(i * count, count).mean();
      view.standard_errors(i, j) =
          !description.has_standard_errors
              ? 0
              : field.standard_errors.col(j).segment(i * count, count).mean();
      view.diffusion(i, j) = field.diffusion.col(j * (d + 1)).segment(i * count, count).mean();
    }
  }
  if (d > kMaxScannedDimension) return view;

  double time_offset = 0;
  try {
    view.fixed_points = client.FindFixedPoints(
        model.id,
        MakeScanOptions(description.system, ChooseReferenceCovariates(description, states),
                        covariate_index, view.values, time_offset));
  } catch (const Error& error) {
    // With a season and a trend, the scan of one may leave the range of the other.
    if (error.code() != ErrorCode::kInvalidArgument) throw;
  }
  for (FixedPoint& point : view.fixed_points) point.covariates[covariate_index] -= time_offset;
  return view;
}

}  // namespace driftfield::report
