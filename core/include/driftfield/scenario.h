// The values of a model's covariates in a trajectory, a simulation or a search for fixed points.
#pragma once

#include <algorithm>
#include <optional>
#include <string>
#include <vector>

namespace driftfield {

// A constant, with one value and no times, or a series that is linear between its rows.
struct CovariateSeries {
  std::string name;
  std::vector<double> values;
  std::vector<double> times;  // Increasing, one for each value, on the clock of Scenario::time.
};

// A model without covariates needs none.
struct Scenario {
  // The time of the start, on the clock of the fit's data. A season or a trend requires it, unless
  // there is a series: the default is then the time at which all series have begun.
  std::optional<double> time;
  std::vector<CovariateSeries> covariates;  // One for each with CovariateSource::kColumn.

  // `time`, or its default. Unset if there is neither that nor a series.
  std::optional<double> FindStartTime() const {
    std::optional<double> start_time = time;
    for (const CovariateSeries& series : covariates) {
      if (time || series.times.empty()) continue;
      start_time = std::max(start_time.value_or(series.times.front()), series.times.front());
    }
    return start_time;
  }
};

}  // namespace driftfield
