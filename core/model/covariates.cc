#include "core/model/covariates.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "core/data/chunked_dataset.h"
#include "core/data/covariates.h"
#include "core/errors.h"
#include "core/model/model_data.h"

namespace driftfield {
namespace {

// The fourth harmonic then has 8 steps in a period.
constexpr double kStepsPerSeason = 32;

void CheckSeries(const System& system, const Scenario& scenario, const CovariateSeries& series) {
  const auto covariate = std::ranges::find(system.covariates, series.name, &Covariate::name);
  if (covariate == system.covariates.end() || covariate->is_time())
    throw InvalidArgument("the model has no measured covariate '{}'", series.name);
  if (std::ranges::count(scenario.covariates, series.name, &CovariateSeries::name) > 1)
    throw InvalidArgument("covariate '{}' is given twice", series.name);
  if (series.values.size() != std::max<std::size_t>(series.times.size(), 1)) {
    throw InvalidArgument(
        "covariate '{}' has {} values and {} times, but needs one value, or one for each time",
        series.name, series.values.size(), series.times.size());
  }
  for (std::size_t i = 0; i < series.values.size(); ++i) {
    if (!(std::abs(series.values[i]) <= kMaxMagnitude)) {
      throw InvalidArgument(
          "covariate '{}': value {} is {}, but must be finite and at most {} in magnitude",
          series.name, i + 1, series.values[i], kMaxMagnitude);
    }
    if (series.times.empty()) return;
    if (!(std::abs(series.times[i]) <= kMaxMagnitude) ||
        (i > 0 && series.times[i] <= series.times[i - 1])) {
      throw InvalidArgument("covariate '{}': time {} is {}, but times must be finite and increase",
                            series.name, i + 1, series.times[i]);
    }
  }
}

double ChooseStartTime(const System& system, const Scenario& scenario) {
  if (scenario.time && !(std::abs(*scenario.time) <= kMaxMagnitude)) {
    throw InvalidArgument("`start_time` is {}, but must be finite and at most {} in magnitude",
                          *scenario.time, kMaxMagnitude);
  }
  if (const std::optional<double> time = scenario.FindStartTime()) return *time;
  const auto covariate = std::ranges::find_if(system.covariates, &Covariate::is_time);
  if (covariate == system.covariates.end()) return 0;
  throw InvalidArgument("the model depends on the time through {}, so it needs `start_time`",
                        DescribeCovariate(*covariate));
}

void CheckSeriesCovers(const CovariateSeries& series, double start_time, double duration) {
  const double first_time = start_time + std::min(duration, 0.0);
  const double last_time = start_time + std::max(duration, 0.0);
  const double tolerance = 1e-9 * std::abs(duration) + 1e-15 * std::abs(start_time);
  if (series.times.front() > first_time + tolerance) {
    throw InvalidArgument(
        "the series of covariate '{}' begins at the time {}, but is needed from {}", series.name,
        series.times.front(), first_time);
  }
  if (series.times.back() < last_time - tolerance) {
    throw InvalidArgument(
        "the series of covariate '{}' ends at the time {}, but is needed until {}", series.name,
        series.times.back(), last_time);
  }
}

// Half the shortest time in which the series leaves a value and can return to it. Two rows close
// together are a jump, which needs no short steps.
double ComputeMaxSeriesStep(const CovariateSeries& series, double duration) {
  const std::vector<double>& times = series.times;
  const std::vector<double>& values = series.values;
  double max_step = HUGE_VAL;
  for (std::size_t i = 1; i + 1 < times.size(); ++i) {
    const bool is_used =
        times[i + 1] > std::min(duration, 0.0) && times[i - 1] < std::max(duration, 0.0);
    if (is_used && (values[i] != values[i - 1] || values[i] != values[i + 1]))
      max_step = std::min(max_step, (times[i + 1] - times[i - 1]) / 2);
  }
  return max_step;
}

double InterpolateSeries(const CovariateSeries& series, double time) {
  const std::vector<double>& times = series.times;
  const auto after =
      static_cast<std::size_t>(std::ranges::upper_bound(times, time) - times.begin());
  if (after == 0) return series.values.front();
  if (after == times.size()) return series.values.back();
  return std::lerp(series.values[after - 1], series.values[after],
                   (time - times[after - 1]) / (times[after] - times[after - 1]));
}

// Moves the unit's covariates from its inputs to its constant features.
void FixUnitCovariates(const Vector& values, Index dimension, Unit& unit) {
  std::vector<int>& inputs = unit.sites.front().inputs;
  std::vector<InputScale>& scales = unit.input_map.inputs;
  const Index count = std::exchange(unit.support.covariate_count, 0);
  const InputMap covariate_map{{scales.end() - count, scales.end()}};
  Matrix own_values(1, count);
  for (Index k = 0; k < count; ++k) own_values(k) = values[inputs.end()[k - count] - dimension];
  Matrix features(1, covariate_map.feature_count());
  covariate_map.Apply(own_values, features);
  unit.input_map.constant_features = features.transpose();
  inputs.resize(inputs.size() - count);
  scales.resize(inputs.size());
}

}  // namespace

int CountCovariateInputs(const Unit& unit, Index dimension) {
  return static_cast<int>(std::ranges::count_if(unit.sites.front().inputs,
                                                [&](int input) { return input >= dimension; }));
}

CovariatePath::CovariatePath(const System& system, const Scenario& scenario, double duration)
    : duration_(duration), max_step_(HUGE_VAL) {
  for (const CovariateSeries& series : scenario.covariates) CheckSeries(system, scenario, series);
  start_time_ = ChooseStartTime(system, scenario);
  for (const Covariate& covariate : system.covariates) {
    CovariateSeries& series = series_.emplace_back();
    if (covariate.is_time()) {
      is_constant_ = false;
      if (covariate.period > 0) max_step_ = std::min(max_step_, covariate.period / kStepsPerSeason);
      continue;
    }
    const auto given =
        std::ranges::find(scenario.covariates, covariate.name, &CovariateSeries::name);
    if (given == scenario.covariates.end()) {
      throw InvalidArgument("covariate '{}' has no value; give it one with `covariates`",
                            covariate.name);
    }
    series = *given;
    if (series.times.empty()) continue;
    is_constant_ = false;
    CheckSeriesCovers(series, start_time_, duration);
    for (double& time : series.times) time -= start_time_;
    for (std::size_t i = 1; covariate.period > 0 && i < series.values.size(); ++i)
      series.values[i] = UnwrapAngle(series.values[i], series.values[i - 1], covariate.period);
    max_step_ = std::min(max_step_, ComputeMaxSeriesStep(series, duration));
  }
}

Matrix CovariatePath::Evaluate(double elapsed_time) const {
  Matrix values(1, series_.size());
  for (Index k = 0; k < values.size(); ++k) {
    values(k) = series_[k].values.empty() ? start_time_ + elapsed_time
                                          : InterpolateSeries(series_[k], elapsed_time);
  }
  return values;
}

double CovariatePath::FindNextKnot(double elapsed_time) const {
  double knot = std::copysign(HUGE_VAL, duration_);
  for (const CovariateSeries& series : series_) {
    const auto [first, last] =
        std::equal_range(series.times.begin(), series.times.end(), elapsed_time);
    if (duration_ > 0 && last != series.times.end()) knot = std::min(knot, *last);
    if (duration_ < 0 && first != series.times.begin()) knot = std::max(knot, first[-1]);
  }
  return knot;
}

std::shared_ptr<const Model> FixCovariates(const Model& model, const Scenario& scenario) {
  const CovariatePath path(model.description().system, scenario, /*duration=*/0);
  return FixCovariates(model, Vector(path.Evaluate(0).transpose()));
}

std::shared_ptr<const Model> FixCovariates(const Model& model, const Vector& values) {
  ModelData data = model.data();
  Description& description = data.description;
  for (Index k = 0; k < values.size(); ++k) {
    const Covariate& covariate = description.system.covariates[k];
    const CovariateRange& range = description.covariate_ranges[k];
    if (ComputeRangeExcess(range, covariate.period, values[k]) == 0) continue;
    const auto [lowest, highest] = covariate.is_time() ? range : range.RoundInward();
    throw InvalidArgument("{}: {} is outside the range of the data, from {} to {}",
                          DescribeCovariate(covariate), values[k], lowest, highest);
  }
  for (Unit& unit : data.units) FixUnitCovariates(values, model.dimension(), unit);
  description.system.covariates.clear();
  description.covariate_ranges.clear();
  description.sample.conservativeResize(Eigen::NoChange, model.dimension());
  return std::make_shared<const Model>(std::move(data));
}

}  // namespace driftfield
