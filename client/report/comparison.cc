#include "client/report/comparison.h"

#include <tbb/parallel_for.h>

#include <algorithm>
#include <cmath>
#include <random>

#include "client/report/covariate_views.h"

namespace driftfield::report {
namespace {

constexpr Index kMaxRows = 10'000;
constexpr Index kMaxValues = 2'000'000;         // Over all runs.
constexpr std::int64_t kMaxSteps = 50'000'000;  // Of one run.

// Wraps an angle into the same interval as the data's.
double WrapAngle(double value, const Profile& profile, double period) {
  const double start = profile.lowest < 0 ? -period / 2 : 0;
  return period > 0 ? value - period * std::floor((value - start) / period) : value;
}

// The equation gives the mean over the data of constant + (relative_measurement_sd value)^2.
double ComputeMeasurementSd(double value, const Equation& equation, const Profile& profile) {
  const double relative_variance = std::pow(equation.relative_measurement_sd, 2);
  const double mean_square = profile.mean * profile.mean + profile.deviation * profile.deviation;
  const double constant =
      std::max(0.0, equation.measurement_variance - relative_variance * mean_square);
  return std::sqrt(constant + relative_variance * value * value);
}

Vector ComputeHistogram(const Vector& values, const Profile& profile) {
  const auto bin_count = std::ssize(profile.histogram);
  const double width = (profile.highest - profile.lowest) / static_cast<double>(bin_count);
  Vector density = Vector::Zero(bin_count);
  for (const double value : values) {
    const double bin = (value - profile.lowest) / width;
    if (bin >= 0 && bin < static_cast<double>(bin_count)) ++density[static_cast<Index>(bin)];
  }
  return density / (width * static_cast<double>(values.size()));
}

Vector ComputeAutocorrelation(const Vector& values, Index lag_count) {
  const Vector centred = values.array() - values.mean();
  Vector correlations(lag_count);
  for (Index lag = 0; lag < lag_count; ++lag) {
    const auto earlier = centred.head(centred.size() - lag);
    const auto later = centred.tail(centred.size() - lag);
    correlations[lag] = earlier.dot(later) / earlier.norm() / later.norm();
  }
  return correlations;
}

}  // namespace

Comparison SimulateProfiles(const Client& client, const ModelInfo& model, const Rows& states,
                            Index coordinate_count) {
  const Description& description = model.description;
  const Structure& structure = description.system.structure;
  const double lag =
      description.profile_lag > 0 ? description.profile_lag : description.typical_step;
  const Index lag_count = std::ssize(description.profiles.front().autocorrelation);
  const Index run_count = model.dimension <= 200 ? 12 : 2;

  // Runs of the data's duration have the same sampling variance as the data.
  const double max_row_count =
      static_cast<double>(std::min(kMaxRows, kMaxValues / (run_count * model.dimension)));
  const Index row_count = std::max(
      2 * lag_count + 2, static_cast<Index>(std::min(description.duration / lag, max_row_count)));
  Comparison comparison{.duration = lag * static_cast<double>(row_count - 1)};
  for (Index k = 0; k < coordinate_count; ++k) {
    const Profile& profile = description.profiles[k];
    comparison.coordinates.push_back(
        {Rows(run_count, profile.histogram.size()), Rows(run_count, lag_count)});
  }

  Vector outside_fractions(run_count);
  tbb::parallel_for(Index{0}, run_count, [&](Index run) {
    Matrix path(row_count, coordinate_count);
    Index filled_row_count = 0;
    const Vector point = states.row(run * states.rows() / run_count);
    const SimulationOptions options{
        .duration = comparison.duration,
        .step = lag,
        .seed = static_cast<std::uint64_t>(run),
        .max_steps = kMaxSteps,
        .scenario =
            MakeConstantScenario(description.system, point.tail(point.size() - model.dimension))};
    const Vector start = point.head(model.dimension);
    const auto summary =
        client.SimulatePaths(model.id, start, options, [&](const PathPiece& segment) {
          const Index count = std::min(segment.states.rows(), row_count - filled_row_count);
          path.middleRows(filled_row_count, count) =
              segment.states.topLeftCorner(count, coordinate_count);
          filled_row_count += count;
        });
    outside_fractions[run] = summary.outside_share;

    std::mt19937_64 generator(run);
    std::normal_distribution<double> normal;
    for (Index k = 0; k < coordinate_count; ++k) {
      const Equation& equation =
          description.equations.at(structure.empty() ? k : structure.unit[k]);
      const double period = description.system.coordinates[k].period;
      Vector observed = path.col(k).head(filled_row_count);
      for (double& value : observed) {
        value += ComputeMeasurementSd(value, equation, description.profiles[k]) * normal(generator);
        value = WrapAngle(value, description.profiles[k], period);
      }
      SimulatedProfile& simulated = comparison.coordinates[k];
      simulated.histograms.row(run) = ComputeHistogram(observed, description.profiles[k]);
      simulated.autocorrelations.row(run) = ComputeAutocorrelation(observed, lag_count);
    }
  });
  comparison.outside_fraction = outside_fractions.mean();
  return comparison;
}

}  // namespace driftfield::report
