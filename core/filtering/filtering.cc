// Checks a caller's tracks, and turns them into the filter's rows and back.
#include "driftfield/filtering.h"

#include <cmath>
#include <numeric>

#include "core/data/covariates.h"
#include "core/data/system.h"
#include "core/errors.h"
#include "core/filtering/fitted_model.h"
#include "core/filtering/group_tracks.h"
#include "core/filtering/track_filter.h"

namespace driftfield {
namespace {

constexpr int kMaxLead = 1000;

Vector ComputeIncomingSteps(const TrackTable& tracks) {
  const Index row_count = tracks.values.rows();
  if (std::ssize(tracks.times) != row_count)
    throw InvalidArgument("times: there are {} for {} rows, but each row needs one",
                          tracks.times.size(), row_count);
  Vector steps(row_count);
  Index row = 0;
  for (const std::int64_t length : tracks.track_lengths) {
    if (length < 0 || length > row_count - row)
      throw InvalidArgument("track_lengths: {} is negative, or exceeds the {} remaining rows",
                            length, row_count - row);
    for (const Index first = row; row < first + length; ++row) {
      const double time = tracks.times[row];
      if (!(std::abs(time) <= kMaxMagnitude))
        throw InvalidArgument(
            "row {}: the time is {}, but must be finite and at most {} in magnitude", row + 1, time,
            kMaxMagnitude);
      steps[row] = row == first ? 0 : time - tracks.times[row - 1];
      if (row > first && steps[row] < 1 / kMaxMagnitude)
        throw InvalidArgument(
            "row {}: the time {} follows {}, but times must increase along a track", row + 1, time,
            tracks.times[row - 1]);
    }
  }
  if (row != row_count)
    throw InvalidArgument("track_lengths: they add up to {}, but there are {} rows", row,
                          row_count);
  return steps;
}

// Adds whole periods, so that an angle moves by less than half of one between its values.
void UnwrapAngle(const Vector& steps, double period, Eigen::Ref<Vector> values) {
  double previous = NAN;
  for (Index row = 0; row < values.size(); ++row) {
    if (steps[row] == 0) previous = NAN;
    if (std::isnan(values[row])) continue;
    if (!std::isnan(previous)) values[row] += period * std::rint((previous - values[row]) / period);
    previous = values[row];
  }
}

// Fills the rows that lack a covariate from those on both sides in their track.
void InterpolateMissingValues(const TrackTable& tracks, const Vector& steps,
                              const Covariate& covariate, Eigen::Ref<Vector> values) {
  for (Index row = 0; row < values.size(); ++row) {
    if (std::abs(values[row]) <= kMaxMagnitude) continue;
    if (!std::isnan(values[row])) {
      throw InvalidArgument(
          "row {}: {} is {}, but values must be finite and at most {} in magnitude", row + 1,
          DescribeCovariate(covariate), values[row], kMaxMagnitude);
    }
    Index next = row;
    while (next < values.size() && steps[next] > 0 && std::isnan(values[next])) ++next;
    if (next == values.size() || steps[next] == 0) {
      throw InvalidArgument(
          "{} is missing at the time {}, at the {} of a track, where it cannot be interpolated",
          DescribeCovariate(covariate), tracks.times[row], steps[row] == 0 ? "start" : "end");
    }
    const double slope =
        (values[next] - values[row - 1]) / (tracks.times[next] - tracks.times[row - 1]);
    for (Index i = row; i < next; ++i) values[i] = values[i - 1] + slope * steps[i];
  }
}

Matrix BuildCovariates(const System& system, const TrackTable& tracks, const Vector& steps) {
  if (system.covariates.empty()) return {};
  Matrix covariates = InsertTimeCovariates(system, tracks.values, tracks.times)
                          .middleCols(system.dimension(), std::ssize(system.covariates));
  for (Index k = 0; k < covariates.cols(); ++k) {
    const Covariate& covariate = system.covariates[k];
    if (covariate.is_time()) continue;
    if (covariate.period > 0 && !covariates.col(k).array().isInf().any())
      UnwrapAngle(steps, covariate.period, covariates.col(k));
    InterpolateMissingValues(tracks, steps, covariate, covariates.col(k));
  }
  return covariates;
}

RowBlock BuildRowBlock(const Model& model, const TrackTable& tracks) {
  const System system = model.description().GetObservedSystem();
  if (!system.structure.empty())
    throw FailedPrecondition("a model with a declared structure cannot predict or smooth tracks");
  if (system.group.empty() && !tracks.track_groups.empty())
    throw InvalidArgument("track_groups: the model has no groups");
  if (tracks.values.cols() != system.column_count())
    throw InvalidArgument("values: there are {} columns, but the model reads {}",
                          tracks.values.cols(), system.column_count());
  const Index d = system.dimension();
  RowBlock block{tracks.values.leftCols(d),
                 Matrix::Zero(tracks.values.rows(), system.error_column_count() > 0 ? d : 0),
                 ComputeIncomingSteps(tracks)};
  block.covariates = BuildCovariates(system, tracks, block.steps);
  Index error_column = system.column_count() - system.error_column_count();
  for (Index j = 0; j < d; ++j) {
    const Coordinate& coordinate = system.coordinates[j];
    for (Index row = 0; row < block.steps.size(); ++row) {
      const double value = block.values(row, j);
      if (std::abs(value) > kMaxMagnitude)
        throw InvalidArgument(
            "row {}: coordinate '{}' is {}, but values must be finite and at most {} in magnitude",
            row + 1, coordinate.name, value, kMaxMagnitude);
      if (coordinate.error_column.empty() || std::isnan(value)) continue;
      const double error = tracks.values(row, error_column);
      if (!(error >= 0 && error <= kMaxMagnitude))
        throw InvalidArgument("row {}: the error bar '{}' is {}, but must be from 0 to {}", row + 1,
                              coordinate.error_column, error, kMaxMagnitude);
      block.error_variances(row, j) = error * error;
    }
    error_column += !coordinate.error_column.empty();
    if (coordinate.period > 0) UnwrapAngle(block.steps, coordinate.period, block.values.col(j));
  }
  return block;
}

// Moves each angle by the whole periods that unwrapping added to its track's latest value.
void RestoreAngles(const Model& model, const TrackTable& tracks, const RowBlock& block,
                   Rows& results) {
  for (Index j = 0; j < block.values.cols(); ++j) {
    double shift = 0;
    for (Index row = 0;
         row < results.rows() && model.description().system.coordinates[j].period > 0; ++row) {
      if (block.steps[row] == 0) shift = 0;
      if (!std::isnan(block.values(row, j))) shift = block.values(row, j) - tracks.values(row, j);
      results(row, j) -= shift;
    }
  }
}

}  // namespace

Prediction Predict(const Model& model, const TrackTable& tracks, int lead,
                   const Progress& progress) {
  if (lead < 1 || lead > kMaxLead)
    throw InvalidArgument("lead: {} is not from 1 to {} rows", lead, kMaxLead);
  const RowBlock block = BuildRowBlock(model, tracks);
  if (model.description().groups) {
    const Index n = tracks.values.rows(), d = model.dimension();
    Prediction all{Rows(n, d), Rows(n, d), Vector(n)};
    ForEachGroup(model, tracks, [&](const Model& law, const TrackTable& part, const auto& rows) {
      const Prediction prediction = Predict(law, part, lead, progress);
      all.mean(rows, Eigen::all) = prediction.mean;
      all.sd(rows, Eigen::all) = prediction.sd;
      all.log_likelihood(rows) = prediction.log_likelihood;
    });
    return all;
  }
  Prediction prediction = PredictRows(MakeStateSpaceModel(model.data()), model.description().sample,
                                      block, lead, progress);
  RestoreAngles(model, tracks, block, prediction.mean);
  return prediction;
}

Smoothing Smooth(const Model& model, const TrackTable& tracks, const Progress& progress) {
  const RowBlock block = BuildRowBlock(model, tracks);
  if (model.description().groups) {
    const Index n = tracks.values.rows(), d = model.dimension();
    Smoothing all{Rows(n, d), Rows(n, d)};
    ForEachGroup(model, tracks, [&](const Model& law, const TrackTable& part, const auto& rows) {
      const Smoothing smoothing = Smooth(law, part, progress);
      all.states(rows, Eigen::all) = smoothing.states;
      all.standard_errors(rows, Eigen::all) = smoothing.standard_errors;
    });
    return all;
  }
  Smoothing smoothing =
      SmoothRows(MakeStateSpaceModel(model.data()), model.description().sample, block, progress);
  RestoreAngles(model, tracks, block, smoothing.states);
  return smoothing;
}

}  // namespace driftfield
