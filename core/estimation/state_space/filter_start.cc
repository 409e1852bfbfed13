#include "core/estimation/state_space/filter_start.h"

#include <algorithm>
#include <cmath>

#include "core/errors.h"
#include "core/numerics/order_statistics.h"
#include "core/residuals/bounds.h"

namespace driftfield {
namespace {

constexpr double kSummaryRows = 32768;
constexpr std::size_t kMinTracksForStartPrior = 30;

struct CoordinateSeries {
  std::vector<double> values, first_values, steps, squared_increments;
  std::array<std::int64_t, 2> usable_value_counts{};
};

std::vector<CoordinateSeries> CollectSeries(const RowSource& source) {
  std::vector<CoordinateSeries> all(source.error_columns.size());
  for (Index index = 0; index < source.CountBlocks(); ++index) {
    const RowBlock block = source.LoadBlock(index);
    for (Index j = 0; j < block.values.cols(); ++j) {
      CoordinateSeries& series = all[j];
      double previous = NAN;
      double elapsed = 0;
      int earlier_count = 0;
      for (Index row = 0; row < block.steps.size(); ++row) {
        if (block.steps[row] == 0) earlier_count = 0;
        elapsed += block.steps[row];
        const double value = block.values(row, j);
        if (std::isnan(value)) continue;
        series.values.push_back(value);
        for (int k = 0; k < 2; ++k) series.usable_value_counts[k] += earlier_count > k;
        if (earlier_count++ == 0) {
          series.first_values.push_back(value);
        } else {
          series.steps.push_back(elapsed);
          series.squared_increments.push_back(std::pow(value - previous, 2));
        }
        previous = value;
        elapsed = 0;
      }
    }
  }
  return all;
}

Eigen::Map<Vector> AsVector(std::vector<double>& values) {
  return {values.data(), std::ssize(values)};
}

// Without the largest tenth, which gaps and jumps may dominate.
double ComputeTrimmedMean(std::vector<double> values) {
  const double limit = SelectQuantile(values, 0.9);
  return limit > 0 ? AsVector(values).cwiseMin(limit).mean() : AsVector(values).mean();
}

}  // namespace

std::vector<CoordinateSummary> SummarizeCoordinates(const System& system, RowSource& source) {
  const Index d = system.dimension();
  std::vector<CoordinateSeries> all = CollectSeries(source.Subsample(kSummaryRows));
  for (Index j = 0; j < d; ++j) {
    if (system.coordinates[j].period > 0 || all[j].values.empty()) continue;
    const Range bounds = ComputeQuantileBounds(AsVector(all[j].values));
    source.min_values[j] = bounds.min;
    source.max_values[j] = bounds.max;
  }

  all = CollectSeries(source.Subsample(kSummaryRows));
  std::vector<CoordinateSummary> summaries;
  for (Index j = 0; j < d; ++j) {
    CoordinateSeries& series = all[j];
    if (series.steps.empty() || AsVector(series.squared_increments).isZero(0)) {
      throw InvalidArgument(
          "coordinate '{}' never changes between two values of one track ({} values)",
          system.coordinates[j].name, series.values.size());
    }
    const InputScale scale =
        EstimateInputScale(AsVector(series.values), system.coordinates[j].period);
    const bool has_many_tracks = series.first_values.size() >= kMinTracksForStartPrior;
    const InputScale start =
        has_many_tracks ? EstimateInputScale(AsVector(series.first_values), 0) : scale;
    summaries.push_back(
        {.scale = scale,
         .min_value = HUGE_VAL,
         .max_value = -HUGE_VAL,
         .start_mean = scale.periodic ? NAN : start.origin,
         .start_sd = scale.periodic ? scale.scale
                                    : std::clamp(start.scale, scale.scale / 2, 10 * scale.scale),
         .mean_step = ComputeTrimmedMean(series.steps),
         .mean_squared_increment = ComputeTrimmedMean(series.squared_increments),
         .mean_squared_value = AsVector(series.values).cwiseAbs2().mean(),
         .usable_value_counts = series.usable_value_counts,
         .has_error_bars = source.error_columns[j] >= 0});
  }
  for (Index index = 0; index < source.CountBlocks(); ++index) {
    const RowBlock block = source.LoadBlock(index);
    source.min_step = std::min(source.min_step,
                               (block.steps.array() > 0).select(block.steps, HUGE_VAL).minCoeff());
    for (Index j = 0; j < d; ++j) {
      summaries[j].min_value = std::fmin(summaries[j].min_value,
                                         block.values.col(j).minCoeff<Eigen::PropagateNumbers>());
      summaries[j].max_value = std::fmax(summaries[j].max_value,
                                         block.values.col(j).maxCoeff<Eigen::PropagateNumbers>());
    }
  }
  return summaries;
}

StateSpaceIterate MakeStartingIterate(const Hypothesis& hypothesis,
                                      const std::vector<CoordinateSummary>& coordinates) {
  using enum NoiseParameter::Kind;
  constexpr double kInitialCorrelationSteps = 4;
  const int d = static_cast<int>(coordinates.size());
  const Index r = Index{hypothesis.order} * d;
  StateSpaceIterate iterate{
      .order = hypothesis.order,
      .states = Matrix(0, r),
      .prior_mean = Vector::Zero(r),
      .prior_sd = Vector(r),
      .noise_correlation = Matrix::Identity(d, d),
      .measurement = {Vector::Zero(d), Vector::Zero(d), Vector::Zero(d), hypothesis.exposure}};
  iterate.input_map.inputs.resize(r);
  if (hypothesis.has_colored_noise) iterate.colored_noise = {Vector(d), Vector(d)};
  for (int j = 0; j < d; ++j) iterate.noise_parameters.push_back({kDiffusion, j});

  std::vector<double> min_features, max_features;
  for (int j = 0; j < d; ++j) {
    const CoordinateSummary& coordinate = coordinates[j];
    const InputScale& scale = iterate.input_map.inputs[j] = coordinate.scale;
    min_features.insert(min_features.end(), scale.periodic ? 2 : 1,
                        scale.periodic ? -1 : (coordinate.min_value - scale.origin) / scale.scale);
    max_features.insert(max_features.end(), scale.periodic ? 2 : 1,
                        scale.periodic ? 1 : (coordinate.max_value - scale.origin) / scale.scale);
    iterate.prior_mean[j] = coordinate.start_mean;
    iterate.prior_sd[j] = coordinate.start_sd;

    const double step = coordinate.mean_step;
    const double squared_speed = coordinate.mean_squared_increment / (step * step);
    double diffusion = squared_speed * step / 2;
    if (hypothesis.order == 2) {
      diffusion = squared_speed / (10 * step);
      iterate.input_map.inputs[d + j].scale = iterate.prior_sd[d + j] = std::sqrt(squared_speed);
    }
    if (hypothesis.has_colored_noise) {
      diffusion /= 4;
      iterate.colored_noise.variance[j] = squared_speed / 2;
      iterate.colored_noise.correlation_time[j] = kInitialCorrelationSteps * step;
      iterate.noise_parameters.insert(iterate.noise_parameters.end(),
                                      {{kColoredVariance, j}, {kColoredRate, j}});
    }
    iterate.outputs.push_back(
        {.drift = {{Term{}}, Vector::Zero(1)},
         .log_diffusion = {{Term{}}, Vector::Constant(1, std::log(diffusion))}});

    if (coordinate.has_error_bars) {
      iterate.measurement.error_scale[j] = 1;
      iterate.noise_parameters.push_back({kSquaredErrorScale, j});
    } else if (coordinate.known_measurement_sd) {
      iterate.measurement.variance[j] = std::pow(*coordinate.known_measurement_sd, 2);
    } else {
      iterate.measurement.variance[j] = coordinate.mean_squared_increment / 20;
      iterate.noise_parameters.push_back({kMeasurementVariance, j});
    }
  }
  min_features.resize(iterate.input_map.feature_count(), -1);
  max_features.resize(min_features.size(), 1);
  iterate.min_features = AsVector(min_features);
  iterate.max_features = AsVector(max_features);
  return iterate;
}

}  // namespace driftfield
