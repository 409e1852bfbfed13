#include "core/estimation/timed_residuals.h"

#include <tbb/parallel_for.h>

#include <algorithm>
#include <cmath>

#include "core/estimation/state_space/smoothed_rows.h"
#include "core/filtering/track_filter.h"
#include "core/residuals/residuals.h"

namespace driftfield {
namespace {

constexpr Index kMaxTimedValues = 1 << 16;

// Consecutive rows from the first on, since a periodogram needs them without gaps.
Index CountTimedChunks(const Dataset& dataset) {
  const Index value_count = dataset.chunk(0)->owned_row_count * dataset.system().dimension();
  return std::clamp<Index>(kMaxTimedValues / value_count, 1, dataset.chunk_count());
}

Vector ComputeRowTimes(const Dataset& dataset, Index chunk_count) {
  std::vector<double> times;
  auto track = dataset.named_tracks().begin();
  double time = 0;
  for (Index index = 0; index < chunk_count; ++index) {
    const auto chunk = dataset.chunk(index);
    for (const double step : chunk->steps.head(chunk->owned_row_count)) {
      for (; track != dataset.named_tracks().end() && track->begin <= std::ssize(times); ++track) {
        if (track->rows > 0 && !std::isnan(track->first_time)) time = track->first_time;
      }
      times.push_back(time);
      time = step > 0 ? time + step : 0;
    }
  }
  return Vector::Map(times.data(), std::ssize(times));
}

// Keeps the rows whose residual is finite and not 0, which marks an excluded step.
std::vector<TimedResiduals> SelectTimedRows(const System& system, const Vector& times,
                                            const Matrix& residuals, const Matrix& values) {
  std::vector<TimedResiduals> outputs;
  for (Index j = 0; j < residuals.cols(); ++j) {
    std::vector<Index> rows;
    for (Index row = 0; row < times.size(); ++row) {
      if (std::isnormal(residuals(row, j))) rows.push_back(row);
    }
    outputs.push_back(
        {system.coordinates[j].name, times(rows), residuals(rows, j), values(rows, j)});
  }
  return outputs;
}

}  // namespace

std::vector<TimedResiduals> CollectTimedResiduals(const Dataset& complete_rows,
                                                  const SdeIterate& iterate) {
  const System& system = complete_rows.system();
  const Index chunk_count = CountTimedChunks(complete_rows);
  const Vector times = ComputeRowTimes(complete_rows, chunk_count);
  const CoordinateBounds bounds{Vector::Constant(system.point_size(), -HUGE_VAL),
                                Vector::Constant(system.point_size(), HUGE_VAL)};
  Matrix innovations(times.size(), system.dimension());
  Matrix values(times.size(), system.dimension());
  // Only the last chunk is shorter than the first.
  const Index chunk_rows = complete_rows.chunk(0)->owned_row_count;
  tbb::parallel_for(Index{0}, chunk_count, [&](Index index) {
    const Residuals residuals = ComputeResiduals(iterate, bounds, *complete_rows.chunk(index));
    const Index count = residuals.row_count;
    innovations.middleRows(index * chunk_rows, count) = residuals.innovations.topRows(count);
    values.middleRows(index * chunk_rows, count) =
        residuals.evaluation_points.topLeftCorner(count, values.cols());
  });
  return SelectTimedRows(system, times, innovations, values);
}

std::vector<TimedResiduals> CollectTimedResiduals(const Dataset& dataset,
                                                  const StateSpaceIterate& iterate) {
  RowSource source = MakeRowSource(dataset, iterate);
  source.chunks.resize(CountTimedChunks(dataset));
  const Vector times = ComputeRowTimes(dataset, std::ssize(source.chunks));
  const StateSpaceModel model = MakeStateSpaceModel(iterate);
  Matrix innovations(times.size(), iterate.coordinate_count());
  Matrix values(times.size(), iterate.coordinate_count());
  for (Index index = 0, first = 0; index < source.CountBlocks(); ++index) {
    const RowBlock block = source.LoadBlock(index);
    const Prediction prediction =
        PredictRows(model, iterate.states, block, /*lead=*/1, {}, kDiagnosticSegmentRows);
    const Index count = block.steps.size();
    innovations.middleRows(first, count) =
        (block.values - prediction.mean).cwiseQuotient(prediction.sd);
    values.middleRows(first, count) = prediction.mean;
    // The first rows of a track only replace the prior.
    for (Index row = 0; row < count; ++row) {
      if (block.steps[row] == 0)
        innovations.middleRows(first + row, std::min<Index>(2, count - row)).setZero();
    }
    first += count;
  }
  return SelectTimedRows(dataset.system(), times, innovations, values);
}

}  // namespace driftfield
